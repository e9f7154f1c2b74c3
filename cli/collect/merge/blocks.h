/* blocks.h: follows the sampled blocks of memory, and tells how many bytes each stack keeps alive.
 *
 * A block that is not yet freed may be garbage. So it counts in full only once it has survived a
 * whole cycle of the collector. Until then it counts by the share of its stack's blocks that have.
 */
#ifndef LP_COLLECT_MERGE_BLOCKS_H
#define LP_COLLECT_MERGE_BLOCKS_H

#include "cli/collect/merge/state.h"

lp_item_taker lp_take_block, lp_take_collection;

/* A program's last state and last process are what its user asks about. So the blocks of one that
 * ends stay live until other Lua allocates: in that process, or a second later in any. */
void lp_blocks_end_image(struct lp_merge *merge, struct lp_merged_image *image, uint64_t time);

void lp_blocks_free(struct lp_merge *merge);

#endif
