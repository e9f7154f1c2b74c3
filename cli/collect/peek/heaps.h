/* heaps.h: follows each Lua heap from outside, whenever its state is looked at anyway. */
#ifndef LP_COLLECT_PEEK_HEAPS_H
#define LP_COLLECT_PEEK_HEAPS_H

#include "cli/collect/peek/peek.h"

/* After lp_remote_look. */
void lp_heap_look(struct lp_peek *peek, struct lp_track *track, struct lp_watched_heap *heap);

#endif
