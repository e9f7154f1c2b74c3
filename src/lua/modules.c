#include "src/lua/modules.h"

#include <limits.h>

#include "src/lua/tables.h"
#include "src/wire/text.h"

#define NAME_SIZE 128

/* A search is slow, and most closures that the index lacks are in no module. So the closures of one
 * C function share an allowance. A search costs 1, and COST_IN_VAIN more if it finds nothing. When
 * the allowance is spent, only one search in ALLOWANCE is made. */
#define ALLOWANCE 256
#define COST_IN_VAIN 32

_Static_assert(LP_MAX_NODES <= 1 << 16, "an entry has 16 bits for a node's number");

/* A field of a module, by the addresses of the two nodes; 0 for none. */
struct place {
    uint64_t module, field;
};

/* A function may be in several modules. The standard ones come first, then globals. */
static int rank_of(const char *module) {
    static const char standard[][10] = {"coroutine", "string", "table",   "io",  "os",  "math",
                                        "debug",     "utf8",   "package", "bit", "ffi", "jit"};
    for (size_t i = 0; i < sizeof standard / sizeof *standard; i++)
        if (strcmp(module, standard[i]) == 0) return 0;
    return strcmp(module, "_G") == 0 ? 1 : 2;
}

/* Returns the name's rank, where lower is better; or INT_MAX, with an empty name. */
static int name_at(const struct lp_tables *search, struct place place, char name[NAME_SIZE]) {
    char module[LP_KEY_SIZE], field[LP_KEY_SIZE];
    name[0] = '\0';
    if (!place.field || !lp_node_key(search, place.module, module) ||
        !lp_node_key(search, place.field, field))
        return INT_MAX;
    int rank = rank_of(module);
    if (rank != 1) {
        lp_append(name, NAME_SIZE, module);
        lp_append(name, NAME_SIZE, ".");
    }
    lp_append(name, NAME_SIZE, field);
    return rank * NAME_SIZE + (int)strlen(name);
}

/* Tables list their keys in a different order on each run, so ties go to the shortest name. */
static bool is_better(const struct lp_tables *search, struct place place, struct place best) {
    if (!best.field || (best.field == place.field && best.module == place.module))
        return !best.field;
    char name[NAME_SIZE], best_name[NAME_SIZE];
    int rank = name_at(search, place, name), best_rank = name_at(search, best, best_name);
    return rank != best_rank ? rank < best_rank : strcmp(name, best_name) < 0;
}

/* Where the entry says that the closure is, if it is still there. */
static struct place place_in(struct lp_tables search, uint64_t entry, uint64_t closure) {
    uint64_t size = lp_node_size(search.layout);
    uint64_t module = search.modules.at + (entry >> 16 & 0xffff) * size;
    if (!entry || module >= search.modules.end) return (struct place){0, 0};
    search.nodes_left = LP_MAX_NODES;
    struct lp_nodes fields = lp_nodes_of(&search, module);
    uint64_t field = fields.at + (entry & 0xffff) * size;
    bool holds = field < fields.end &&
                 lp_lua_function_in(search.layout, search.memory, field).closure == closure;
    return (struct place){module, holds ? field : 0};
}

/* Replaces the closure's entry, or else a free one, or else any. An `entry` of 0 removes it. */
static void put_entry(struct lp_closure_index *index, uint64_t closure, uint64_t entry) {
    uint32_t tag = lp_closure_tag(closure);
    _Atomic uint64_t *row = lp_closure_row(index, tag);
    unsigned chosen = tag / 2 % LP_INDEX_WAYS;
    for (unsigned way = 0; way < LP_INDEX_WAYS; way++) {
        uint64_t known = atomic_load_explicit(&row[way], memory_order_relaxed);
        if (!known || known >> 32 == tag) chosen = way;
        if (known >> 32 == tag) break;
    }
    atomic_store_explicit(&row[chosen], entry, memory_order_relaxed);
}

static uint64_t entry_for(struct lp_tables search, uint64_t closure, struct place place) {
    uint64_t size = lp_node_size(search.layout);
    search.nodes_left = LP_MAX_NODES;
    return (uint64_t)lp_closure_tag(closure) << 32 |
           (place.module - search.modules.at) / size << 16 |
           (place.field - lp_nodes_of(&search, place.module).at) / size;
}

/* Returns whether the closure is new to the index. */
static bool index_closure(const struct lp_tables *search, struct lp_closure_index *index,
                          uint64_t closure, struct place place) {
    uint64_t known = lp_closure_entry(index, closure);
    if (is_better(search, place, place_in(*search, known, closure)))
        put_entry(index, closure, entry_for(*search, closure, place));
    return !known;
}

/* The best place of `sought`. A search for a closure indexes the others on its way. */
static struct place find(struct lp_tables *search, struct lp_closure_index *index,
                         struct lp_lua_frame sought, bool *changed) {
    uint64_t size = lp_node_size(search->layout);
    struct place best = {0, 0};
    for (uint64_t module = search->modules.at; module < search->modules.end; module += size)
        for (struct lp_nodes fields = lp_nodes_of(search, module); fields.at < fields.end;
             fields.at += size) {
            struct place place = {module, fields.at};
            struct lp_lua_frame held =
                lp_lua_function_in(search->layout, search->memory, fields.at);
            if (held.kind != LP_FRAME_C) continue;
            if (held.function == sought.function && held.closure == sought.closure) {
                if (is_better(search, place, best)) best = place;
            } else if (held.closure && sought.closure) {
                *changed |= index_closure(search, index, held.closure, place);
            }
        }
    return best;
}

/* A closure that has only moved, as when a table grows, is always looked for again. */
static struct place find_closure(struct lp_tables *search, struct lp_closure_index *index,
                                 uint64_t global, struct lp_lua_frame frame, bool *changed) {
    uint64_t entry = lp_closure_entry(index, frame.closure);
    struct place place = place_in(*search, entry, frame.closure);
    if (place.field) return place;
    _Atomic uint32_t *account =
        &index->spent[(lp_mix(lp_mix(global, 0), frame.function) >> 32) % LP_INDEX_ACCOUNTS];
    uint32_t spent = atomic_fetch_add_explicit(account, 1, memory_order_relaxed);
    if (!entry && spent > ALLOWANCE && spent % ALLOWANCE) return place;
    place = find(search, index, frame, changed);
    if (place.field || entry)
        put_entry(index, frame.closure, place.field ? entry_for(*search, frame.closure, place) : 0);
    if (!place.field) atomic_fetch_add_explicit(account, COST_IN_VAIN, memory_order_relaxed);
    *changed |= !entry != !place.field;
    return place;
}

bool lp_lua_module_name(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        struct lp_closure_index *index, uint64_t state, struct lp_lua_frame frame,
                        char *out, size_t size) {
    uint64_t global = lp_lua_global(layout, memory, state);
    struct lp_tables search = lp_tables_open(layout, memory, global);
    char name[NAME_SIZE];
    bool changed = false;
    name_at(&search,
            frame.closure ? find_closure(&search, index, global, frame, &changed)
                          : find(&search, index, frame, &changed),
            name);
    out[0] = '\0';
    lp_append(out, size, name);
    return changed;
}
