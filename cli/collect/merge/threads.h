/* threads.h: records the lives, states, waits and samples of threads. */
#ifndef LP_COLLECT_MERGE_THREADS_H
#define LP_COLLECT_MERGE_THREADS_H

#include "cli/collect/merge/state.h"

/* Gives a lane its thread, at its first item. */
void lp_thread_begin(struct lp_merge *merge, struct lp_lane *lane, uint64_t time);

lp_item_taker lp_take_cpu, lp_take_gap, lp_take_wait, lp_take_poll, lp_take_heap;
lp_item_taker lp_take_name, lp_take_image, lp_take_end;
lp_item_taker lp_take_nothing, lp_take_brief_event, lp_take_event;

#endif
