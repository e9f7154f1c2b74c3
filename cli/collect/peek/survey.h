/* survey.h: looks whether Lua has collected coroutines that have long been suspended. */
#ifndef LP_COLLECT_PEEK_SURVEY_H
#define LP_COLLECT_PEEK_SURVEY_H

#include "cli/collect/peek/peek.h"
#include "cli/collect/queue/suspects.h"

/* Has suspects picked in each heap, and answers for them. Returns when the next survey is due. */
uint64_t lp_survey(struct lp_peek *peek, struct lp_suspects *suspects);

#endif
