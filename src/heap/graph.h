/* graph.h: the objects that a program can reach, and the strong references between them.
 *
 * Node 0 is the root, from which every node can be reached. Its children are the Lua states.
 */
#ifndef LP_HEAP_GRAPH_H
#define LP_HEAP_GRAPH_H

#include "src/base/alloc.h"
#include "src/lua/heap.h"

struct lp_heap_node {
    uint64_t bytes;
    uint32_t entries; /* of a table */
} __attribute__((packed, aligned(4)));

/* A step is as the Lua gave it, but for two kinds. A field's detail is a text, as steps.h says. An
 * ephemeron's edge leads from its key, and its detail is the node of the table. */
struct lp_heap_edge {
    uint32_t from, to;
    struct lp_heap_step step;
};

struct lp_heap_graph {
    LP_ARRAY(struct lp_heap_node) nodes;
    LP_ARRAY(struct lp_heap_edge) edges;
};

/* The edges of node n are edges[i] for i from first[n] up to first[n + 1]. */
struct lp_adjacency {
    uint32_t *first, *edges;
};

struct lp_adjacency lp_edges_from(const struct lp_heap_graph *graph);
struct lp_adjacency lp_edges_to(const struct lp_heap_graph *graph);
void lp_adjacency_free(struct lp_adjacency *adjacency);
void lp_heap_graph_free(struct lp_heap_graph *graph);

/* Is called now and then during long work, as lp_progress may be. */
typedef void lp_heap_progress_fn(const char *what, double part);

#define LP_HEAP_PROGRESS_STEP 65536

#endif
