/* fibers.h: which state runs on a thread that switches C stacks where no hook sees it.
 *
 * A host can switch only in C. So a state that is in a Lua function is running, and one that is in
 * a C function may be parked.
 */
#ifndef LP_COLLECT_PEEK_FIBERS_H
#define LP_COLLECT_PEEK_FIBERS_H

#include "cli/collect/peek/peek.h"

/* The tagged state that surely runs, or 0, by the present look at the memory. `last` is the one
 * that the thread was last seen to enter, or 0. */
uint64_t lp_surely_running(struct lp_peek *peek, const struct lp_track *track, uint64_t last);

#endif
