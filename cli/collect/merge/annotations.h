/* annotations.h: records the counters, game frames and names that a program gives. */
#ifndef LP_COLLECT_MERGE_ANNOTATIONS_H
#define LP_COLLECT_MERGE_ANNOTATIONS_H

#include "cli/collect/merge/state.h"

lp_item_taker lp_take_gauge, lp_take_given_name, lp_take_game_frame;

/* A stack of one frame: the coroutine's body under another name, which is a text. */
uint32_t lp_renamed_body(struct lp_names *names, const struct lp_coroutine *coroutine,
                         uint32_t name);

/* Drops the game frame that a thread has begun, since marks may be lost in its gap. */
void lp_game_frame_abandon(const struct lp_merged_thread *thread);

#endif
