#include "src/heap/graph.h"

static struct lp_adjacency sort_edges(const struct lp_heap_graph *graph, bool by_target) {
    size_t nodes = graph->nodes.count, edges = graph->edges.count;
    struct lp_adjacency sorted = {lp_alloc((nodes + 2) * sizeof(uint32_t)),
                                  lp_alloc((edges + 1) * sizeof(uint32_t))};
    LP_EACH (edge, graph->edges) sorted.first[(by_target ? edge->to : edge->from) + 2]++;
    for (size_t i = 2; i < nodes + 2; i++) sorted.first[i] += sorted.first[i - 1];
    for (uint32_t i = 0; i < edges; i++) {
        const struct lp_heap_edge *edge = &graph->edges.items[i];
        sorted.edges[sorted.first[(by_target ? edge->to : edge->from) + 1]++] = i;
    }
    return sorted;
}

struct lp_adjacency lp_edges_from(const struct lp_heap_graph *graph) {
    return sort_edges(graph, false);
}

struct lp_adjacency lp_edges_to(const struct lp_heap_graph *graph) {
    return sort_edges(graph, true);
}

void lp_adjacency_free(struct lp_adjacency *adjacency) {
    free(adjacency->first);
    free(adjacency->edges);
}

void lp_heap_graph_free(struct lp_heap_graph *graph) {
    free(graph->nodes.items);
    free(graph->edges.items);
    *graph = (struct lp_heap_graph){0};
}
