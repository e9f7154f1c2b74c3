/* coroutines.h: tells coroutines apart. Addresses are reused at once, so a first resume always
 * makes a new coroutine, and shows that any other at its address has been collected. */
#ifndef LP_COLLECT_MERGE_COROUTINES_H
#define LP_COLLECT_MERGE_COROUTINES_H

#include "cli/collect/merge/state.h"

lp_item_taker lp_take_start, lp_take_switch, lp_take_enter, lp_take_inherited, lp_take_finish;
lp_item_taker lp_take_found, lp_take_found_running, lp_take_found_left;
lp_item_taker lp_take_exists, lp_take_census_end, lp_take_state_closed;

/* The suspended coroutine has been collected, or not. `settled` is its heap's lp_heap_settled. */
void lp_coroutine_exists(struct lp_merge *merge, struct lp_merged_image *image, uint32_t handle,
                         bool exists, uint64_t settled);

void lp_end_coroutines(struct lp_merge *merge, struct lp_merged_image *image, uint64_t time);

#endif
