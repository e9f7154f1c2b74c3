/* suspects.h: picks the coroutines for a survey, and records what it finds. */
#ifndef LP_COLLECT_MERGE_SUSPECTS_H
#define LP_COLLECT_MERGE_SUSPECTS_H

#include "cli/collect/merge/state.h"

/* As the `pick` of the merge's struct lp_suspects. */
void lp_suspects_pick(struct lp_suspects *suspects, const struct lp_image *image, uint32_t global,
                      size_t most, uint32_t *cursor);

/* Records the answers whose time the merge has reached. */
void lp_suspects_settle(struct lp_merge *merge);

#endif
