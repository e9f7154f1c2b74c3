/* found.h: watches the states that a thread was running when it was attached to.
 *
 * They were entered past no hook, so no hook will see them leave. */
#ifndef LP_COLLECT_PEEK_FOUND_H
#define LP_COLLECT_PEEK_FOUND_H

#include "cli/collect/peek/peek.h"

/* The tagged state that the thread runs where its slot names none, or 0. */
uint64_t lp_found_state(struct lp_peek *peek, struct lp_track *track);

/* In each tick. */
void lp_found_observe(struct lp_peek *peek, struct lp_track *track);

#endif
