/* fibers.h: the coroutines of hosts that switch C stacks under Lua. */
#ifndef LP_COLLECT_MERGE_FIBERS_H
#define LP_COLLECT_MERGE_FIBERS_H

#include "cli/collect/merge/state.h"

lp_item_taker lp_take_park, lp_take_unpark, lp_take_found_name, lp_take_hidden_switch;

/* Makes the state of the thread's coroutines unknown, since any may have been switched away. */
void lp_doubt_coroutines(struct lp_merge *merge, const struct lp_merged_thread *thread,
                         uint64_t time);

#endif
