/* tree.h: one path to each object of a graph, the one that tells most, and the sizes along it.
 *
 * Whatever alone keeps an object alive lies on every path to it, and so on this one.
 */
#ifndef LP_HEAP_TREE_H
#define LP_HEAP_TREE_H

#include "src/heap/graph.h"

struct lp_branch {
    struct lp_heap_step step; /* from its parent; an ephemeron's detail is the name of its table */
    uint64_t identity;        /* of the step */
    uint64_t weight;          /* the bytes of all whose paths pass through it, and its own */
    uint64_t retained;        /* the part of those that it alone keeps alive */
    uint32_t parent;
    uint32_t child, sibling; /* the heaviest child comes first; 0 for none */
};

/* The arrays go by node, but for `order`, which lists the nodes with parents before children. */
struct lp_heap_tree {
    struct lp_heap_graph graph;
    struct lp_branch *branches;
    uint32_t *dominators, *order;
};

/* Takes over the graph. `memory` has the texts of its steps. */
void lp_heap_tree_make(struct lp_heap_tree *tree, struct lp_heap_graph *graph,
                       struct lp_memory *memory, lp_heap_progress_fn *progress);
void lp_heap_tree_free(struct lp_heap_tree *tree);

#endif
