#include "src/lua/modules.h"

#include <limits.h>

#include "src/lua/function.h"
#include "src/wire/text.h"

#define MAX_NODES 65536    /* in one search, over all tables */
#define REGISTRY_REACH 512 /* the registry is the first table in the global state */
#define KEY_SIZE 64
#define NAME_SIZE 128

/* A search is slow, and most closures that the index lacks are in no module. So the closures of one
 * C function share an allowance. A search costs 1, and COST_IN_VAIN more if it finds nothing. When
 * the allowance is spent, only one search in ALLOWANCE is made. */
#define ALLOWANCE 256
#define COST_IN_VAIN 32

_Static_assert(MAX_NODES <= 1 << 16, "an entry has 16 bits for a node's number");

/* Where a PUC table keeps the size and the address of its hash part. */
struct table_layout {
    uint8_t size, nodes;
};

/* 5.2.4 and later; the releases before; Redis's; and with a field added to tables or to all
 * objects. */
static const struct table_layout table_layouts[] = {{11, 24}, {11, 32}, {16, 40},
                                                    {11, 40}, {17, 32}, {25, 40}};

/* The hash part of a table. A node starts with its value. */
struct nodes {
    uint64_t at, end;
};

struct search {
    const struct lp_lua_layout *layout;
    struct lp_memory *memory;
    unsigned nodes_left;
    struct table_layout table;
    struct nodes modules;
};

/* A field of a module, by the addresses of the two nodes; 0 for none. */
struct place {
    uint64_t module, field;
};

static uint64_t node_size(const struct lp_lua_layout *layout) {
    return lp_lua_traits_of(layout)->node.size;
}

static uint64_t table_in(const struct search *search, uint64_t value) {
    return lp_lua_object_in(search->layout, search->memory, value, LP_T_TABLE, LP_JIT_TABLE);
}

static struct nodes nodes_of(struct search *search, uint64_t value) {
    const struct lp_lua_layout *layout = search->layout;
    struct lp_memory *memory = search->memory;
    uint64_t table = table_in(search, value), first, count;
    bool jit = lp_lua_is_jit(layout), narrow = layout->reference == 4;
    if (!table || lp_lua_object_type(layout, memory, table) != (jit ? LP_JIT_TABLE : LP_T_TABLE))
        return (struct nodes){0, 0};
    if (jit) {
        first = lp_lua_reference(layout, memory, table + (narrow ? 20 : 40));
        count = lp_peek(memory, table + (narrow ? 28 : 52), 4) + 1;
    } else {
        first = lp_peek(memory, table + search->table.nodes, 8);
        count = UINT64_C(1) << (lp_peek(memory, table + search->table.size, 1) & 31);
    }
    if (count > search->nodes_left) return (struct nodes){0, 0};
    search->nodes_left -= count;
    return (struct nodes){first, first + count * node_size(layout)};
}

/* The string object that is a node's key, or 0. */
static uint64_t key_string(const struct search *search, uint64_t node) {
    const struct lp_lua_traits *traits = lp_lua_traits_of(search->layout);
    uint64_t key = node + traits->node.key;
    if (!traits->node.key_tag)
        return lp_lua_object_in(search->layout, search->memory, key, LP_T_STRING, LP_JIT_STRING);
    bool is_string = (lp_peek(search->memory, node + traits->node.key_tag, 1) & 15) == LP_T_STRING;
    return is_string ? lp_peek(search->memory, key, 8) : 0;
}

static bool read_key(const struct search *search, uint64_t node, char key[KEY_SIZE]) {
    uint64_t text = lp_lua_text(search->layout, search->memory, key_string(search, node));
    return lp_peek_text(search->memory, text, key, KEY_SIZE) > 0;
}

static struct nodes loaded_modules(struct search *search, uint64_t state) {
    uint64_t global = lp_lua_global(search->layout, search->memory, state);
    char key[KEY_SIZE];
    for (uint64_t at = global + 16; at < global + REGISTRY_REACH; at += 8)
        for (struct nodes registry = nodes_of(search, at); registry.at < registry.end;
             registry.at += node_size(search->layout))
            if (table_in(search, registry.at) && read_key(search, registry.at, key) &&
                strcmp(key, "_LOADED") == 0)
                return nodes_of(search, registry.at);
    return (struct nodes){0, 0};
}

/* A function may be in several modules. The standard ones come first, then globals. */
static int rank_of(const char *module) {
    static const char standard[][10] = {"coroutine", "string", "table",   "io",  "os",  "math",
                                        "debug",     "utf8",   "package", "bit", "ffi", "jit"};
    for (size_t i = 0; i < sizeof standard / sizeof *standard; i++)
        if (strcmp(module, standard[i]) == 0) return 0;
    return strcmp(module, "_G") == 0 ? 1 : 2;
}

static struct search start_search(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                  uint64_t state) {
    struct search search = {0};
    size_t guesses = lp_lua_is_jit(layout) ? 1 : sizeof table_layouts / sizeof search.table;
    for (size_t i = 0; i < guesses && !search.modules.at; i++) {
        search = (struct search){layout, memory, MAX_NODES, table_layouts[i]};
        search.modules = loaded_modules(&search, state);
    }
    return search;
}

/* Returns the name's rank, where lower is better; or INT_MAX, with an empty name. */
static int name_at(const struct search *search, struct place place, char name[NAME_SIZE]) {
    char module[KEY_SIZE], field[KEY_SIZE];
    name[0] = '\0';
    if (!place.field || !read_key(search, place.module, module) ||
        !read_key(search, place.field, field))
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
static bool is_better(const struct search *search, struct place place, struct place best) {
    if (!best.field || (best.field == place.field && best.module == place.module))
        return !best.field;
    char name[NAME_SIZE], best_name[NAME_SIZE];
    int rank = name_at(search, place, name), best_rank = name_at(search, best, best_name);
    return rank != best_rank ? rank < best_rank : strcmp(name, best_name) < 0;
}

/* Where the entry says that the closure is, if it is still there. */
static struct place place_in(struct search search, uint64_t entry, uint64_t closure) {
    uint64_t size = node_size(search.layout);
    uint64_t module = search.modules.at + (entry >> 16 & 0xffff) * size;
    if (!entry || module >= search.modules.end) return (struct place){0, 0};
    search.nodes_left = MAX_NODES;
    struct nodes fields = nodes_of(&search, module);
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

static uint64_t entry_for(struct search search, uint64_t closure, struct place place) {
    uint64_t size = node_size(search.layout);
    search.nodes_left = MAX_NODES;
    return (uint64_t)lp_closure_tag(closure) << 32 |
           (place.module - search.modules.at) / size << 16 |
           (place.field - nodes_of(&search, place.module).at) / size;
}

/* Returns whether the closure is new to the index. */
static bool index_closure(const struct search *search, struct lp_closure_index *index,
                          uint64_t closure, struct place place) {
    uint64_t known = lp_closure_entry(index, closure);
    if (is_better(search, place, place_in(*search, known, closure)))
        put_entry(index, closure, entry_for(*search, closure, place));
    return !known;
}

/* The best place of `sought`. A search for a closure indexes the others on its way. */
static struct place find(struct search *search, struct lp_closure_index *index,
                         struct lp_lua_frame sought, bool *changed) {
    uint64_t size = node_size(search->layout);
    struct place best = {0, 0};
    for (uint64_t module = search->modules.at; module < search->modules.end; module += size)
        for (struct nodes fields = nodes_of(search, module); fields.at < fields.end;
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
static struct place find_closure(struct search *search, struct lp_closure_index *index,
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
    struct search search = start_search(layout, memory, state);
    uint64_t global = lp_lua_global(layout, memory, state);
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
