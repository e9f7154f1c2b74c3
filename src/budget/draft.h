/* draft.h: a first budget, from a run that is taken to be good. */
#ifndef LP_BUDGET_DRAFT_H
#define LP_BUDGET_DRAFT_H

#include "src/budget/meter.h"

/* A run with counted instructions gives no limits on time. `least_stall` is in nanoseconds. */
struct lp_budget lp_draft_budget(struct lp_meter *meter, uint64_t least_stall);

#endif
