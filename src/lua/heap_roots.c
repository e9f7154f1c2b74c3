/* heap_roots.c: what a global state holds: its roots, and the collector's lists. */
#include "src/lua/global.h"
#include "src/lua/heap_reading.h"

#define SLACK (UINT64_C(16) << 20) /* by which a heap may grow while it is read */
#define READINGS 4                 /* of each byte, on average, that the budget allows */
#define GLOBALS_INDEX 2            /* in the registry, from 5.2 */
#define BASIC_TYPES 9
#define FIXED_MARK 0x20 /* before 5.3, and in LuaJIT */
#define SMALLEST_OBJECT 16
#define MAX_PATH_SIZE 4096

/* LuaJIT. */
#define ROOTS_REACH 320 /* from the registry: the FFI's state and the table of roots lie within */
#define ROOT_COUNT 39
#define C_TYPE_CAPACITY 12 /* this and the following are in the FFI's state */
#define C_TYPES_GLOBAL 24
#define C_TYPES_TABLES 32 /* one or two: of finalizers, and of metatables and callbacks */
#define C_TYPES_SIZE 472

static struct lp_object_reading at_global(struct lp_lua_heap *heap, struct lp_visitor *visitor) {
    return (struct lp_object_reading){heap, heap->copy, visitor, heap->global};
}

struct globals_search {
    struct lp_visitor visitor;
    uint64_t found;
};

static void note_globals(struct lp_visitor *visitor, struct lp_object object,
                         struct lp_heap_step step) {
    if (step.kind == LP_VIA_INDEX && step.detail == GLOBALS_INDEX && object.kind == LP_OBJECT_TABLE)
        ((struct globals_search *)visitor)->found = object.address;
}

static bool find_globals(struct lp_lua_heap *heap) {
    struct globals_search search = {{note_globals}, 0};
    struct lp_object_size size;
    if (heap->objects.thread.environment) {
        uint64_t stack_field = heap->main + heap->layout.state[LP_L_STACK];
        search.found = lp_lua_reference(&heap->layout, heap->copy,
                                        stack_field + heap->objects.thread.environment);
    } else { /* the registry may grow meanwhile, but the globals come early in it */
        lp_lua_object_read(heap, heap->live, lp_object(LP_OBJECT_TABLE, heap->registry),
                           &search.visitor, &size);
    }
    heap->globals = search.found;
    return lp_kind_at(heap, heap->copy, heap->globals) == LP_OBJECT_TABLE;
}

static bool find_roots(struct lp_lua_heap *heap) {
    const struct lp_root_layout *roots = &heap->objects.roots;
    struct lp_object_reading global = at_global(heap, NULL);
    struct lp_value registry = lp_value_at(&global, heap->global + roots->registry);
    if (registry.kind != LP_OBJECT_TABLE ||
        (roots->main_thread &&
         lp_reference_at(&global, heap->global + roots->main_thread) != heap->main))
        return false;
    heap->registry = registry.bits;
    heap->loaded =
        lp_table_field((struct lp_object_reading){heap, heap->live, NULL, heap->registry},
                       "_LOADED", LP_OBJECT_TABLE);
    return find_globals(heap);
}

static void ignore(struct lp_visitor *visitor, struct lp_object object, struct lp_heap_step step) {
    (void)visitor, (void)object, (void)step;
}

static bool can_read(struct lp_lua_heap *heap, uint64_t table) {
    struct lp_object_size size;
    return lp_lua_object_read(heap, heap->live, lp_object(LP_OBJECT_TABLE, table),
                              &(struct lp_visitor){ignore}, &size);
}

/* Finding package.loaded proves a guess. A state without libraries can only fail to refute one. */
static bool fit(struct lp_lua_heap *heap, bool needs_proof) {
    struct lp_lua_layout given = heap->layout;
    for (unsigned i = 0; lp_heap_layout_guess(&heap->layout, i, &heap->objects); i++) {
        heap->budget = READINGS * heap->limit;
        memset(heap->modes, 0, sizeof heap->modes);
        if (find_roots(heap) &&
            (needs_proof ? heap->loaded != 0
                         : can_read(heap, heap->registry) && can_read(heap, heap->globals)))
            return true;
        heap->layout = given;
    }
    return false;
}

/* Where a host has added a field to strings, short ones do not show whether the length of a long
 * one has moved with the text. package.path is usually long. */
static void fit_long_strings(struct lp_lua_heap *heap) {
    uint8_t *fields = heap->layout.string;
    struct lp_object_reading table = {heap, heap->copy, NULL, heap->loaded};
    char path[MAX_PATH_SIZE];
    if (!fields[LP_STR_SHORT_LENGTH] || fields[LP_STR_LENGTH] + 8 == fields[LP_STR_TEXT]) return;
    table.address = lp_table_field(table, "package", LP_OBJECT_TABLE);
    uint64_t string = lp_table_field(table, "path", LP_OBJECT_STRING), stated;
    size_t length = lp_peek_text(heap->copy, lp_lua_string_bytes(heap, heap->copy, string, &stated),
                                 path, sizeof path);
    if (length != stated && lp_peek(heap->copy, string + fields[LP_STR_TEXT] - 8, 8) == length)
        fields[LP_STR_LENGTH] = (uint8_t)(fields[LP_STR_TEXT] - 8);
}

static uint64_t find_c_types(const struct lp_lua_heap *heap) {
    uint64_t first = heap->global + heap->objects.roots.registry;
    for (uint64_t at = first; at < first + ROOTS_REACH; at += heap->layout.reference) {
        uint64_t state = lp_lua_reference(&heap->layout, heap->copy, at);
        if (state && lp_peek(heap->copy, state + C_TYPES_GLOBAL, 8) == heap->global) return state;
    }
    return 0;
}

bool lp_lua_heap_open(struct lp_lua_heap *heap) {
    heap->global = lp_lua_global(&heap->layout, heap->copy, heap->main);
    heap->counted =
        lp_lua_heap_bytes(lp_lua_global_at(&heap->layout, heap->copy, heap->global), heap->copy);
    if (heap->counted > heap->limit) heap->counted = 0;
    if (heap->counted && 2 * heap->counted + SLACK < heap->limit)
        heap->limit = 2 * heap->counted + SLACK;
    if (!fit(heap, true) && !fit(heap, false)) return false;
    fit_long_strings(heap);
    heap->c_types = lp_heap_is_jit(heap) ? find_c_types(heap) : 0;
    return true;
}

/* Visits those of `count` references that lead to objects. */
static void visit_internals(const struct lp_object_reading *global, uint64_t first, unsigned count,
                            uint64_t size) {
    for (uint64_t i = 0; i < count; i++) {
        uint64_t object = lp_reference_at(global, first + i * size);
        enum lp_object_kind kind = lp_kind_at(global->heap, global->memory, object);
        if (kind == LP_OBJECT_TABLE || kind == LP_OBJECT_USERDATA)
            lp_visit(global, kind, object, lp_heap_step(LP_VIA_INTERNAL, 0));
    }
}

/* The table of roots moves between releases, but always starts with the names of metamethods. */
static void visit_jit_roots(struct lp_object_reading *global) {
    const struct lp_lua_heap *heap = global->heap;
    uint64_t size = heap->layout.reference, first = heap->global + heap->objects.roots.registry;
    for (uint64_t at = first; at < first + ROOTS_REACH; at += size)
        if (lp_string_is(global, lp_reference_at(global, at), "__index"))
            visit_internals(global, at, ROOT_COUNT, size);
    if (!heap->c_types) return;
    visit_internals(global, heap->c_types + C_TYPES_TABLES, 2, 8);
    lp_take_bytes(global, C_TYPES_SIZE + lp_peek(heap->copy, heap->c_types + C_TYPE_CAPACITY, 4) *
                                             heap->objects.cdata.type_size);
}

static uint64_t string_buckets(const struct lp_lua_heap *heap) {
    uint64_t count = lp_peek(heap->copy, heap->global + heap->objects.roots.string_count, 4);
    return count + lp_heap_is_jit(heap);
}

/* LuaJIT's buffer is a cursor, an end and a start. Before 2020, when the table of strings came
 * first in the global state, they were references and not pointers. */
static uint64_t buffer_bytes(const struct lp_lua_heap *heap) {
    const struct lp_root_layout *roots = &heap->objects.roots;
    uint64_t buffer = heap->global + roots->buffer;
    size_t size = roots->strings ? 8 : heap->layout.reference;
    if (!lp_heap_is_jit(heap)) return roots->buffer ? lp_peek(heap->copy, buffer, 8) : 0;
    return lp_peek(heap->copy, buffer + size, size) - lp_peek(heap->copy, buffer + 2 * size, size);
}

uint64_t lp_lua_heap_roots(struct lp_lua_heap *heap, struct lp_visitor *visitor) {
    struct lp_object_reading global = at_global(heap, visitor);
    lp_visit(&global, LP_OBJECT_TABLE, heap->globals, lp_heap_step(LP_VIA_GLOBALS, 0));
    lp_visit(&global, LP_OBJECT_TABLE, heap->loaded, lp_heap_step(LP_VIA_LOADED, 0));
    lp_visit(&global, LP_OBJECT_TABLE, heap->registry, lp_heap_step(LP_VIA_REGISTRY, 0));
    lp_visit(&global, LP_OBJECT_THREAD, heap->main, lp_heap_step(LP_VIA_MAIN_THREAD, 0));
    if (lp_heap_is_jit(heap))
        visit_jit_roots(&global);
    else
        visit_internals(&global, heap->global + heap->objects.roots.metatables, BASIC_TYPES, 8);
    lp_take_bytes(&global, heap->objects.roots.size);
    lp_take_bytes(&global, string_buckets(heap) * heap->layout.reference);
    lp_take_bytes(&global, buffer_bytes(heap));
    return global.size.bytes;
}

struct object_listing {
    struct lp_object_reading global;
    uint64_t left; /* objects that the heap has room for */
    bool is_whole;
};

/* A list ends in 0, or where it began. Any other circle comes of a change, and is noticed when it
 * passes a landmark again. */
static void follow(struct object_listing *listing, uint64_t first, bool is_fixed) {
    const struct lp_lua_heap *heap = listing->global.heap;
    uint64_t at = first, landmark = 0;
    for (uint64_t steps = 1; at; steps++) {
        enum lp_object_kind kind = lp_kind_at(heap, heap->copy, at);
        if (!kind || at == landmark || !listing->left) {
            listing->is_whole = false;
            return;
        }
        listing->left--;
        if (!(steps & (steps - 1))) landmark = at;
        bool has_mark =
            kind == LP_OBJECT_STRING && !heap->objects.roots.fixed &&
            lp_peek(heap->copy, at + (lp_heap_is_jit(heap) ? heap->layout.reference : 9), 1) &
                FIXED_MARK;
        lp_visit(&listing->global, kind, at, lp_heap_step(LP_VIA_INTERNAL, is_fixed || has_mark));
        at = lp_reference_at(&listing->global, at);
        if (at == first) return;
    }
}

static void follow_field(struct object_listing *listing, unsigned field, bool is_fixed) {
    if (field)
        follow(listing, lp_reference_at(&listing->global, listing->global.address + field),
               is_fixed);
}

/* Where there is no list of fixed objects, interned strings are only in their table. LuaJIT keeps a
 * flag in the low bit of a bucket. */
static void follow_strings(struct object_listing *listing) {
    const struct lp_lua_heap *heap = listing->global.heap;
    uint64_t buckets = lp_peek(heap->copy, heap->global + heap->objects.roots.strings, 8);
    uint64_t size = heap->layout.reference, bytes = string_buckets(heap) * size;
    for (uint64_t at = 0; at < bytes && bytes <= heap->limit; at += size)
        follow(listing, lp_reference_at(&listing->global, buckets + at) & ~UINT64_C(1), false);
}

bool lp_lua_heap_list(struct lp_lua_heap *heap, struct lp_visitor *visitor) {
    const struct lp_root_layout *roots = &heap->objects.roots;
    struct object_listing listing = {at_global(heap, visitor), heap->limit / SMALLEST_OBJECT, true};
    follow_field(&listing, roots->objects, false);
    follow_field(&listing, roots->finalizable, false);
    follow_field(&listing, roots->finalizing, false);
    follow_field(&listing, roots->fixed, true);
    if (!roots->fixed) follow_strings(&listing);
    return listing.is_whole;
}
