/* heap.c: dominators against their definition, and heaps of random bytes. */
#include "src/heap/dominators.h"
#include "src/heap/holders.h"
#include "src/heap/walk.h"
#include "tests/unit/unit.h"

#define NODES 60
#define BASE UINT64_C(0x55550000)
#define SPAN 0x8000
#define SLOT 256 /* each fake object has so many bytes */

static void add_edge(struct lp_heap_graph *graph, uint32_t from, uint32_t to) {
    (void)LP_AT(graph->nodes, to);
    *LP_APPEND(graph->edges) = (struct lp_heap_edge){from, to, lp_heap_step(LP_VIA_INDEX, to)};
}

/* A bit for each node that can be reached without passing `avoided`. */
static uint64_t reached_without(const struct lp_heap_graph *graph, uint32_t avoided) {
    uint64_t reached = 1;
    for (int round = 0; round < NODES; round++)
        LP_EACH (edge, graph->edges)
            if (reached >> edge->from & 1 && edge->to != avoided)
                reached |= UINT64_C(1) << edge->to;
    return reached;
}

TEST_EACH(an_object_retains_what_is_lost_without_it, 40) {
    struct lp_heap_graph graph = {0};
    struct lp_heap_tree tree;
    uint64_t seed = (uint64_t)_i;
    for (uint32_t node = 1; node < NODES; node++) {
        add_edge(&graph, node - 1 - random_below(&seed, LP_MIN(node, 4)), node);
        graph.nodes.items[node].bytes = 1 + random_below(&seed, 1000000);
    }
    for (int i = 0; i < 2 * _i; i++)
        add_edge(&graph, random_below(&seed, NODES), 1 + random_below(&seed, NODES - 1));
    lp_heap_tree_make(&tree, &graph, NULL, NULL);
    for (uint32_t node = 1; node < NODES; node++) {
        uint64_t reached = reached_without(&tree.graph, node), lost = 0;
        for (uint32_t other = 1; other < NODES; other++)
            if (!(reached >> other & 1)) lost += tree.graph.nodes.items[other].bytes;
        EXPECT(tree.branches[node].retained == lost, "node %u", node);
    }
    lp_heap_tree_free(&tree);
}

/* It would overflow the stack of a recursive algorithm, and take a quadratic one for ever. */
TEST(a_long_list_whose_items_are_shared) {
    enum { LENGTH = 400000 };
    struct lp_heap_graph graph = {0};
    for (uint32_t i = 1; i <= LENGTH; i++) add_edge(&graph, i - 1, i);
    for (uint32_t i = 1; i <= LENGTH; i++) {
        add_edge(&graph, i, LENGTH + i);
        add_edge(&graph, 0, LENGTH + i);
    }
    struct lp_adjacency outgoing = lp_edges_from(&graph);
    uint32_t *dominators = lp_dominators(&graph, &outgoing, NULL);
    for (uint32_t i = 1; i <= LENGTH; i++)
        EXPECT(dominators[i] == i - 1 && dominators[LENGTH + i] == 0, "item %u", i);
    free(dominators);
    lp_adjacency_free(&outgoing);
    lp_heap_graph_free(&graph);
}

struct noise {
    struct lp_memory memory;
    uint8_t bytes[SPAN];
};

static bool read_noise(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    if (address - BASE > SPAN || size > SPAN - (address - BASE)) return false;
    memcpy(out, ((struct noise *)memory)->bytes + (address - BASE), size);
    return true;
}

/* Mostly what Lua's own words look like, so that the readers get past their first checks. */
static uint64_t plausible_word(const struct lp_lua_layout *layout, uint64_t *seed) {
    uint64_t slot = random_below(seed, SPAN / SLOT), object = BASE + SLOT * slot;
    uint64_t type = 4 + slot % 9;
    switch (random_below(seed, 8)) {
    case 0: return random_next(seed) >> random_below(seed, 64);
    case 1: return 0;
    case 2: return lp_pair(random_below(seed, 4), random_below(seed, 4));
    case 3: return (4 + random_below(seed, 5)) | (lp_lua_has_call_array(layout) ? 0 : 0x40);
    case 4: return BASE + 8 * (uint64_t)random_below(seed, SPAN / 8);
    case 5:
        return lp_lua_is_jit(layout) ? object | ~type << (layout->reference == 8 ? 47 : 32)
                                     : object;
    default: return layout->reference == 4 ? object | object << 32 : object;
    }
}

static void fill(struct noise *noise, const struct lp_lua_layout *layout, uint64_t *seed) {
    for (size_t at = 0; at < SPAN; at += 8) {
        uint64_t word = plausible_word(layout, seed);
        memcpy(noise->bytes + at, &word, sizeof word);
    }
    for (size_t at = 0; at < SPAN; at += SLOT) {
        noise->bytes[at + lp_lua_type_offset(layout)] = (uint8_t)(4 + at / SLOT % 9);
        if (4 + at / SLOT % 9 == lp_lua_thread_type(layout))
            memcpy(noise->bytes + at + layout->state[LP_L_GLOBAL], &(uint64_t){BASE},
                   layout->reference);
    }
}

/* Returns the objects that could be read. Each is made a root, so that all readers are tried. */
static uint64_t walk_noise(struct lp_lua_heap *heap) {
    struct lp_heap_walk walk = {0};
    struct lp_heap_tree tree;
    struct lp_holders holders;
    lp_heap_walk_list(&walk, heap);
    for (uint64_t slot = 1; slot < SPAN / SLOT; slot++)
        *LP_APPEND(walk.fixed) = lp_object(heap->objects.kinds[4 + slot % 9], BASE + slot * SLOT);
    lp_heap_walk_add(&walk, heap, lp_heap_step(LP_VIA_STATE, 0));
    lp_heap_walk_end(&walk);
    lp_heap_tree_make(&tree, &walk.graph, heap->copy, NULL);
    lp_holders_find(&holders, &tree, NULL, heap->copy);
    uint64_t shown = holders.others.bytes;
    LP_EACH (row, holders.rows) shown += row->bytes;
    EXPECT(shown == walk.totals.reachable, "the rows do not add up");
    EXPECT(walk.totals.torn, "noise passed for a heap");
    lp_holders_free(&holders);
    lp_heap_tree_free(&tree);
    return walk.totals.objects;
}

/* Family 0 stands for LuaJIT without GC64. */
TEST_EACH(any_memory_gives_rows_that_add_up, LP_LUA_FAMILIES) {
    struct noise *noise = lp_alloc(sizeof *noise), *later = lp_alloc(sizeof *later);
    uint64_t seed = (uint64_t)_i, objects = 0;
    noise->memory.read = later->memory.read = read_noise;
    for (unsigned round = 0; round < 200; round++) {
        struct lp_lua_heap heap = {_i ? lp_lua_stock_layout(_i, 9) : lp_lua_narrow_jit_layout(),
                                   &noise->memory, &later->memory, BASE, .limit = SPAN};
        fill(noise, &heap.layout, &seed);
        fill(later, &heap.layout, &seed);
        lp_lua_heap_open(&heap);
        lp_heap_layout_guess(&heap.layout, round % 2, &heap.objects);
        heap.global = BASE;
        heap.c_types = BASE + SLOT;
        heap.budget = UINT64_C(16) * SPAN;
        objects += walk_noise(&heap);
    }
    ck_assert_uint_gt(objects, 1000);
    free(noise);
    free(later);
}
