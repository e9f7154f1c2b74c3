/* dominators.h: which object alone keeps another alive.
 *
 * A node dominates another if every path from the root to that one passes through it.
 */
#ifndef LP_HEAP_DOMINATORS_H
#define LP_HEAP_DOMINATORS_H

#include "src/heap/graph.h"

/* By node: the nearest other node that dominates it, and 0 for the root. The caller frees it. */
uint32_t *lp_dominators(const struct lp_heap_graph *graph, const struct lp_adjacency *outgoing,
                        lp_heap_progress_fn *progress);

#endif
