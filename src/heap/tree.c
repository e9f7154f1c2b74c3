/* tree.c: Dijkstra's search for the cheapest paths. Costs are small, so a ring of lists, one for
 * each cost, serves as its queue. */
#include "src/heap/tree.h"

#include "src/heap/dominators.h"
#include "src/heap/steps.h"

#define RING_SIZE (LP_MAX_STEP_COST + 1)

/* Of paths that cost the same, the one with the least hash wins. So the choice does not depend on
 * the order of a table's keys, and two looks at a program agree. */
struct offer {
    uint64_t cost; /* 0 until there is one */
    uint64_t hash;
};

struct routing {
    struct lp_heap_tree *tree;
    struct lp_memory *memory;
    struct offer *offers;
    LP_ARRAY(uint32_t) ring[RING_SIZE];
    size_t settled;
};

static void offer(struct routing *routing, const struct lp_heap_edge *edge) {
    const struct offer *from = &routing->offers[edge->from];
    struct offer *best = &routing->offers[edge->to];
    uint64_t cost = from->cost + lp_heap_step_cost(edge->step);
    if (best->cost && best->cost < cost) return;
    uint64_t identity = lp_heap_step_identity(routing->memory, edge->step);
    uint64_t hash = lp_mix(from->hash, identity);
    if (best->cost == cost && best->hash <= hash) return;
    if (best->cost != cost) *LP_APPEND(routing->ring[cost % RING_SIZE]) = edge->to;
    *best = (struct offer){cost, hash};
    routing->tree->branches[edge->to] =
        (struct lp_branch){edge->step, identity, .parent = edge->from};
}

static void route(struct routing *routing, const struct lp_adjacency *outgoing,
                  lp_heap_progress_fn *progress) {
    const struct lp_heap_graph *graph = &routing->tree->graph;
    routing->offers[0].cost = 1;
    *LP_APPEND(routing->ring[1]) = 0;
    for (uint64_t cost = 1; routing->settled < graph->nodes.count; cost++) {
        LP_EACH (node, routing->ring[cost % RING_SIZE]) {
            if (routing->offers[*node].cost != cost) continue;
            routing->tree->order[routing->settled++] = *node;
            for (uint32_t i = outgoing->first[*node]; i < outgoing->first[*node + 1]; i++)
                offer(routing, &graph->edges.items[outgoing->edges[i]]);
            if (progress && routing->settled % LP_HEAP_PROGRESS_STEP == 0)
                progress("choosing paths",
                         (double)routing->settled / (double)(graph->nodes.count + 1));
        }
        routing->ring[cost % RING_SIZE].count = 0;
    }
}

static void adopt(struct lp_branch *all, uint32_t node) {
    struct lp_branch *parent = &all[all[node].parent];
    bool is_heaviest = !parent->child || all[node].weight > all[parent->child].weight;
    uint32_t *link = is_heaviest ? &parent->child : &all[parent->child].sibling;
    all[node].sibling = *link;
    *link = node;
    parent->weight += all[node].weight;
}

static void name_weak_table(struct lp_branch *all, struct lp_heap_step *step) {
    const struct lp_branch *table = &all[step->detail];
    if (table->step.kind == LP_VIA_CELL) table = &all[table->parent];
    step->detail = lp_heap_step_has_name(table->step) ? table->step.detail : 0;
}

static void weigh(struct lp_heap_tree *tree) {
    struct lp_branch *all = tree->branches;
    for (size_t i = tree->graph.nodes.count - 1; i > 0; i--) {
        uint32_t node = tree->order[i];
        all[node].weight += tree->graph.nodes.items[node].bytes;
        all[node].retained += tree->graph.nodes.items[node].bytes;
        all[tree->dominators[node]].retained += all[node].retained;
        adopt(all, node);
        if (all[node].step.kind == LP_VIA_EPHEMERON) name_weak_table(all, &all[node].step);
    }
}

void lp_heap_tree_make(struct lp_heap_tree *tree, struct lp_heap_graph *graph,
                       struct lp_memory *memory, lp_heap_progress_fn *progress) {
    (void)LP_AT(graph->nodes, 0);
    size_t count = graph->nodes.count;
    struct lp_adjacency outgoing = lp_edges_from(graph);
    uint32_t *dominators = lp_dominators(graph, &outgoing, progress);
    *tree = (struct lp_heap_tree){*graph, lp_alloc(count * sizeof *tree->branches), dominators,
                                  lp_alloc(count * sizeof *tree->order)};
    *graph = (struct lp_heap_graph){0};
    struct routing routing = {tree, memory, lp_alloc(count * sizeof *routing.offers)};
    route(&routing, &outgoing, progress);
    for (size_t i = 0; i < RING_SIZE; i++) free(routing.ring[i].items);
    free(routing.offers);
    lp_adjacency_free(&outgoing);
    weigh(tree);
}

void lp_heap_tree_free(struct lp_heap_tree *tree) {
    lp_heap_graph_free(&tree->graph);
    free(tree->branches);
    free(tree->dominators);
    free(tree->order);
}
