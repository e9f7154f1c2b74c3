#include "src/heap/walk.h"

#include "src/heap/steps.h"
#include "src/lua/thread.h"

#define LIVE_TRIES 4
#define FEW_ENTRIES 32
#define MAX_COUNT (UINT32_MAX - 4) /* of nodes, and of edges */
#define GARBAGE UINT32_MAX         /* in the index, in place of a node */

struct held_object {
    struct lp_object object;
    struct lp_heap_step step;
};

/* A reference that counts only once another object is reached. */
struct waiting_object {
    struct held_object reference;
    uint32_t next; /* the place plus 1 of another that waits for the same object */
};

struct marking {
    struct lp_visitor visitor;
    struct lp_heap_walk *walk;
    struct lp_lua_heap *heap;
    bool makes_graph;
    LP_ARRAY(struct held_object) found; /* in the object that was last read */
    LP_ARRAY(struct waiting_object) waiting;
    struct lp_map waits; /* by the awaited address: a place in `waiting` plus 1 */
};

static void note_listed(struct lp_visitor *visitor, struct lp_object object,
                        struct lp_heap_step step) {
    struct lp_heap_walk *walk = ((struct marking *)visitor)->walk;
    *(step.detail ? LP_APPEND(walk->fixed) : LP_APPEND(walk->listed)) = object;
    if (walk->progress && walk->listed.count % LP_HEAP_PROGRESS_STEP == 0)
        walk->progress("listing its objects", -1);
}

bool lp_heap_walk_list(struct lp_heap_walk *walk, struct lp_lua_heap *heap) {
    struct marking marking = {{note_listed}, walk};
    walk->listed.count = walk->fixed.count = 0;
    return lp_lua_heap_list(heap, &marking.visitor);
}

static void note_found(struct lp_visitor *visitor, struct lp_object object,
                       struct lp_heap_step step) {
    struct marking *marking = (struct marking *)visitor;
    bool is_leaf = object.kind == LP_OBJECT_STRING || object.kind == LP_OBJECT_PROTO;
    if (marking->makes_graph || !is_leaf)
        *LP_APPEND(marking->found) = (struct held_object){object, step};
}

static uint32_t add_node(struct lp_heap_walk *walk, struct lp_object object) {
    *LP_APPEND(walk->objects) = object;
    return (uint32_t)walk->objects.count - 1;
}

static uint32_t node_at(const struct lp_heap_walk *walk, uint64_t address) {
    uint32_t node = lp_heap_index_get(&walk->index, address);
    return node == GARBAGE ? 0 : node;
}

bool lp_heap_walk_has_reached(const struct lp_heap_walk *walk, uint64_t address) {
    return node_at(walk, address);
}

/* A stack may hold stale values beyond those in use, so one that leads nowhere is no loss. */
static uint32_t reach(struct marking *marking, struct held_object reference) {
    struct lp_heap_walk *walk = marking->walk;
    const struct lp_lua_heap *heap = marking->heap;
    uint32_t node = node_at(walk, reference.object.address);
    if (node) return node;
    if (walk->objects.count == MAX_COUNT ||
        !(lp_lua_object_exists(heap, heap->copy, reference.object) ||
          lp_lua_object_exists(heap, heap->live, reference.object))) {
        walk->totals.gone += reference.step.kind != LP_VIA_SLOT;
        return 0;
    }
    node = add_node(walk, reference.object);
    lp_heap_index_put(&walk->index, reference.object.address, node);
    return node;
}

static struct lp_heap_step field_step(const struct lp_lua_heap *heap, uint64_t key) {
    uint64_t length, bytes = lp_lua_string_bytes(heap, heap->copy, key, &length);
    return bytes ? lp_text_step(LP_VIA_FIELD, bytes, length) : lp_heap_step(LP_VIA_OTHER_KEY, key);
}

static void hold(struct marking *marking, uint32_t holder, struct held_object reference) {
    struct lp_heap_graph *graph = &marking->walk->graph;
    uint32_t node = reach(marking, reference);
    if (!node || node == holder || !marking->makes_graph) return;
    if (reference.step.kind == LP_VIA_FIELD)
        reference.step = field_step(marking->heap, reference.step.detail);
    if (graph->edges.count == MAX_COUNT) lp_must(NULL);
    *LP_APPEND(graph->edges) = (struct lp_heap_edge){holder, node, reference.step};
}

static void hold_from(struct marking *marking, uint64_t address, struct held_object reference) {
    uint32_t holder = node_at(marking->walk, address);
    if (holder) {
        hold(marking, holder, reference);
        return;
    }
    *LP_APPEND(marking->waiting) =
        (struct waiting_object){reference, lp_map_get(&marking->waits, address)};
    lp_map_put(&marking->waits, address, (uint32_t)marking->waiting.count);
}

static void hold_found(struct marking *marking, uint32_t holder) {
    LP_EACH (found, marking->found)
        if (found->step.kind == LP_VIA_EPHEMERON)
            hold_from(marking, found->step.detail,
                      (struct held_object){found->object, lp_heap_step(LP_VIA_EPHEMERON, holder)});
        else
            hold(marking, holder, *found);
    marking->found.count = 0;
}

static bool read_object(struct marking *marking, struct lp_object object,
                        struct lp_object_size *size) {
    struct lp_lua_heap *heap = marking->heap;
    for (int try = 0; try <= LIVE_TRIES; try++) {
        if (lp_lua_object_read(heap, try ? heap->live : heap->copy, object, &marking->visitor,
                               size))
            return true;
        marking->found.count = 0;
        if (!try || lp_lua_object_exists(heap, heap->live, object)) continue;
        marking->walk->totals.gone++;
        return false;
    }
    marking->walk->totals.torn++;
    return false;
}

static void add_size(struct marking *marking, uint32_t node, struct lp_object_size size) {
    struct lp_heap_walk *walk = marking->walk;
    walk->totals.reachable += size.bytes;
    walk->totals.external += size.external;
    if (!marking->makes_graph) return;
    struct lp_heap_node *sized = LP_AT(walk->graph.nodes, node);
    sized->bytes += size.bytes;
    sized->entries += size.entries;
}

/* A small object that refers to one that is gone has changed since it was copied. What it refers to
 * now may be all that a holder has. */
static void hold_replacements(struct marking *marking, uint32_t node) {
    struct lp_object_size size;
    if (lp_lua_object_read(marking->heap, marking->heap->live, marking->walk->objects.items[node],
                           &marking->visitor, &size))
        hold_found(marking, node);
    marking->found.count = 0;
}

static void mark(struct marking *marking, uint32_t node) {
    struct lp_heap_walk *walk = marking->walk;
    struct lp_object object = walk->objects.items[node];
    struct lp_object_size size = {0};
    walk->totals.objects += read_object(marking, object, &size);
    add_size(marking, node, size);
    uint64_t gone = walk->totals.gone;
    hold_found(marking, node);
    if (walk->totals.gone > gone && size.entries < FEW_ENTRIES) hold_replacements(marking, node);
    for (uint32_t place = lp_map_get(&marking->waits, object.address); place;
         place = marking->waiting.items[place - 1].next)
        hold(marking, node, marking->waiting.items[place - 1].reference);
}

/* Returns the state's node. */
static uint32_t mark_roots(struct marking *marking) {
    struct lp_heap_walk *walk = marking->walk;
    if (!walk->objects.count) add_node(walk, lp_object(LP_OBJECT_NONE, 0));
    uint32_t state = add_node(walk, lp_object(LP_OBJECT_NONE, 0));
    uint64_t bytes = lp_lua_heap_roots(marking->heap, &marking->visitor);
    add_size(marking, state, (struct lp_object_size){bytes, 0, 0});
    hold_found(marking, state);
    return state;
}

/* A host may run a coroutine that nothing refers to. */
static void hold_if_running(struct marking *marking, uint32_t state, uint64_t thread) {
    const struct lp_lua_heap *heap = marking->heap;
    if (thread != heap->main && lp_lua_is_active(&heap->layout, heap->copy, thread))
        hold(marking, state,
             (struct held_object){lp_object(LP_OBJECT_THREAD, thread),
                                  lp_heap_step(LP_VIA_RUNNING, 0)});
}

static void hold_listed(struct marking *marking, uint32_t state) {
    LP_EACH (object, marking->walk->listed)
        if (object->kind == LP_OBJECT_THREAD)
            hold_if_running(marking, state, object->address);
        else if (object->kind == LP_OBJECT_TRACE)
            hold_from(marking, lp_lua_trace_owner(marking->heap, object->address),
                      (struct held_object){*object, lp_heap_step(LP_VIA_TRACE, 0)});
    LP_EACH (object, marking->walk->fixed)
        hold(marking, state, (struct held_object){*object, lp_heap_step(LP_VIA_INTERNAL, 0)});
}

static void count_garbage(struct marking *marking, struct lp_object object,
                          struct lp_visitor *visitor) {
    struct lp_heap_walk *walk = marking->walk;
    struct lp_object_size size;
    if (lp_heap_index_get(&walk->index, object.address) ||
        !lp_lua_object_read(marking->heap, marking->heap->copy, object, visitor, &size))
        return;
    lp_heap_index_put(&walk->index, object.address, GARBAGE);
    walk->totals.garbage += size.bytes;
    walk->totals.external += size.external;
}

/* Upvalues may be on no list, and are then found through their closures. */
static void sweep(struct marking *marking) {
    marking->heap->wants_names = false;
    LP_EACH (object, marking->walk->listed) {
        count_garbage(marking, *object,
                      object->kind == LP_OBJECT_FUNCTION ? &marking->visitor : NULL);
        LP_EACH (found, marking->found)
            if (found->object.kind == LP_OBJECT_UPVALUE)
                count_garbage(marking, found->object, NULL);
        marking->found.count = 0;
    }
}

static void end_marking(struct marking *marking) {
    free(marking->found.items);
    free(marking->waiting.items);
    lp_map_free(&marking->waits);
}

static uint64_t bytes_read(const struct lp_heap_totals *totals) {
    return totals->reachable + totals->garbage - totals->external;
}

void lp_heap_walk_add(struct lp_heap_walk *walk, struct lp_lua_heap *heap,
                      struct lp_heap_step step) {
    struct marking marking = {{note_found}, walk, heap, .makes_graph = true};
    uint64_t before = bytes_read(&walk->totals);
    heap->wants_names = true;
    uint32_t state = mark_roots(&marking);
    *LP_APPEND(walk->graph.edges) = (struct lp_heap_edge){0, state, step};
    hold_listed(&marking, state);
    for (uint32_t node = state + 1; node < walk->objects.count; node++) {
        mark(&marking, node);
        size_t done = node - state;
        if (walk->progress && done % LP_HEAP_PROGRESS_STEP == 0)
            walk->progress("following references", done < walk->listed.count
                                                       ? (double)done / (double)walk->listed.count
                                                       : -1);
    }
    sweep(&marking);
    walk->totals.counted += heap->counted ? heap->counted : bytes_read(&walk->totals) - before;
    end_marking(&marking);
}

void lp_heap_walk_seek(struct lp_heap_walk *walk, struct lp_lua_heap *heap, const uint64_t *threads,
                       size_t count) {
    struct marking marking = {{note_found}, walk, heap};
    uint32_t state = mark_roots(&marking);
    for (size_t i = 0; i < count; i++) hold_if_running(&marking, state, threads[i]);
    size_t reached = 0;
    for (uint32_t node = state + 1; node < walk->objects.count; node++) {
        while (reached < count && node_at(walk, threads[reached])) reached++;
        if (reached == count) break;
        mark(&marking, node);
    }
    end_marking(&marking);
}

void lp_heap_walk_end(struct lp_heap_walk *walk) {
    lp_heap_index_free(&walk->index);
    free(walk->objects.items);
    free(walk->listed.items);
    free(walk->fixed.items);
    *walk = (struct lp_heap_walk){walk->progress, walk->graph, walk->totals};
}
