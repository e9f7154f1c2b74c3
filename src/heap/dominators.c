/* dominators.c: Lengauer and Tarjan's algorithm with path compression, which takes O(m log n) on
 * any graph. Nothing recurses, since a linked list may be millions deep. Nodes go by their numbers
 * in a depth-first search, from 1, and 0 is none.
 */
#include "src/heap/dominators.h"

struct vertex {
    uint32_t node, parent;
    uint32_t semi, dominator;
    uint32_t ancestor, best; /* in the forest of the vertices that are done */
    uint32_t bucket, next;   /* those whose semidominator it is */
};

struct dominator_search {
    struct vertex *vertices;
    uint32_t *number; /* by node */
    uint32_t *stack;
    uint32_t count;
};

/* `stack` serves as each vertex's cursor among its edges. */
static void number_nodes(struct dominator_search *search, const struct lp_heap_graph *graph,
                         const struct lp_adjacency *outgoing) {
    search->number[0] = search->count = 1;
    search->vertices[1] = (struct vertex){.semi = 1, .best = 1};
    for (uint32_t at = 1; at;) {
        const struct vertex *vertex = &search->vertices[at];
        uint32_t edge = outgoing->first[vertex->node] + search->stack[at]++;
        if (edge == outgoing->first[vertex->node + 1]) {
            at = vertex->parent;
            continue;
        }
        uint32_t node = graph->edges.items[outgoing->edges[edge]].to;
        if (search->number[node]) continue;
        uint32_t number = search->number[node] = ++search->count;
        search->vertices[number] = (struct vertex){node, at, .semi = number, .best = number};
        at = number;
    }
}

/* The vertex with the least semidominator on the way up the forest. */
static uint32_t evaluate(struct dominator_search *search, uint32_t start) {
    struct vertex *all = search->vertices;
    size_t depth = 0;
    for (uint32_t at = start; all[all[at].ancestor].ancestor; at = all[at].ancestor)
        search->stack[depth++] = at;
    while (depth) {
        struct vertex *vertex = &all[search->stack[--depth]], *above = &all[vertex->ancestor];
        if (all[above->best].semi < all[vertex->best].semi) vertex->best = above->best;
        vertex->ancestor = above->ancestor;
    }
    return all[start].best;
}

static void settle(struct dominator_search *search, const struct lp_heap_graph *graph,
                   const struct lp_adjacency *incoming, uint32_t number) {
    struct vertex *all = search->vertices, *vertex = &all[number];
    for (uint32_t i = incoming->first[vertex->node]; i < incoming->first[vertex->node + 1]; i++) {
        uint32_t best =
            evaluate(search, search->number[graph->edges.items[incoming->edges[i]].from]);
        vertex->semi = LP_MIN(vertex->semi, all[best].semi);
    }
    vertex->next = all[vertex->semi].bucket;
    all[vertex->semi].bucket = number;
    vertex->ancestor = vertex->parent;
    for (uint32_t at = all[vertex->parent].bucket; at; at = all[at].next) {
        uint32_t best = evaluate(search, at);
        all[at].dominator = all[best].semi < all[at].semi ? best : vertex->parent;
    }
    all[vertex->parent].bucket = 0;
}

uint32_t *lp_dominators(const struct lp_heap_graph *graph, const struct lp_adjacency *outgoing,
                        lp_heap_progress_fn *progress) {
    size_t room = graph->nodes.count + 1;
    struct dominator_search search = {lp_alloc(room * sizeof(struct vertex)),
                                      lp_alloc(room * sizeof(uint32_t)),
                                      lp_alloc(room * sizeof(uint32_t)), 0};
    struct lp_adjacency incoming = lp_edges_to(graph);
    struct vertex *all = search.vertices;
    number_nodes(&search, graph, outgoing);
    for (uint32_t number = search.count; number > 1; number--) {
        settle(&search, graph, &incoming, number);
        if (progress && number % LP_HEAP_PROGRESS_STEP == 0)
            progress("finding what each object keeps alive", 1 - (double)number / (double)room);
    }
    uint32_t *dominators = search.number;
    dominators[0] = 0;
    for (struct vertex *vertex = all + 2; vertex <= all + search.count; vertex++) {
        if (vertex->dominator != vertex->semi) vertex->dominator = all[vertex->dominator].dominator;
        dominators[vertex->node] = all[vertex->dominator].node;
    }
    lp_adjacency_free(&incoming);
    free(search.vertices);
    free(search.stack);
    return dominators;
}
