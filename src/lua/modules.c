/* modules.c: names a C function by finding it among the loaded modules. */
#include "src/lua/function.h"
#include "src/lua/names.h"
#include "src/wire/text.h"

#define MAX_NODES 65536    /* in one search, over all tables */
#define REGISTRY_REACH 512 /* the registry is the first table in the global state */
#define KEY_SIZE 64

/* Where a PUC table keeps the size and the address of its hash part. */
struct table_layout {
    uint8_t size, nodes;
};

/* 5.2.4 and later; the releases before; Redis's; and with a field added to tables or to all
 * objects. */
static const struct table_layout table_layouts[] = {{11, 24}, {11, 32}, {16, 40},
                                                    {11, 40}, {17, 32}, {25, 40}};

struct search {
    const struct lp_lua_layout *layout;
    struct lp_memory *memory;
    unsigned nodes_left;
    struct table_layout table;
};

/* The hash part of a table. A node starts with its value. */
struct nodes {
    uint64_t at, end;
};

static uint64_t node_size(const struct lp_lua_layout *layout) {
    return layout->family <= LP_LUA_52 ? 40 : layout->family == LP_LUA_53 ? 32 : 24;
}

/* The object of type `puc` or `jit` in a value, or 0. */
static uint64_t object_in(const struct search *search, uint64_t value, unsigned puc, int jit) {
    uint64_t bits = lp_peek(search->memory, value, 8);
    if (search->layout->family != LP_LUA_JIT)
        return (lp_peek(search->memory, value + 8, 1) & 15) == puc ? bits : 0;
    int64_t type = (int64_t)bits >> (search->layout->reference == 8 ? 47 : 32);
    return ~type == jit ? lp_jit_object(search->layout, search->memory, value) : 0;
}

static struct nodes nodes_of(struct search *search, uint64_t value) {
    const struct lp_lua_layout *layout = search->layout;
    struct lp_memory *memory = search->memory;
    uint64_t table = object_in(search, value, LP_T_TABLE, LP_JIT_TABLE), first, count;
    bool jit = layout->family == LP_LUA_JIT, narrow = layout->reference == 4;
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

static bool read_key(const struct search *search, uint64_t node, char key[KEY_SIZE]) {
    uint64_t string;
    if (search->layout->family == LP_LUA_54 || search->layout->family == LP_LUA_55)
        string = (lp_peek(search->memory, node + 9, 1) & 15) == LP_T_STRING
                     ? lp_peek(search->memory, node + 16, 8)
                     : 0;
    else
        string = object_in(search, node + (search->layout->family == LP_LUA_JIT ? 8 : 16),
                           LP_T_STRING, LP_JIT_STRING);
    uint64_t text = lp_lua_text(search->layout, search->memory, string);
    return lp_peek_text(search->memory, text, key, KEY_SIZE) > 0;
}

static struct nodes loaded_modules(struct search *search, uint64_t state) {
    uint64_t global = lp_lua_global(search->layout, search->memory, state);
    char key[KEY_SIZE];
    for (uint64_t at = global + 16; at < global + REGISTRY_REACH; at += 8)
        for (struct nodes registry = nodes_of(search, at); registry.at < registry.end;
             registry.at += node_size(search->layout))
            if (object_in(search, registry.at, LP_T_TABLE, LP_JIT_TABLE) &&
                read_key(search, registry.at, key) && strcmp(key, "_LOADED") == 0)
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

/* Tables list their keys in a different order on each run, so ties go to the shortest name. */
static void offer(const char *module, const char *field, int *best, char *out, size_t size) {
    char name[2 * KEY_SIZE] = "";
    int rank = rank_of(module);
    if (rank != 1) {
        lp_append(name, sizeof name, module);
        lp_append(name, sizeof name, ".");
    }
    lp_append(name, sizeof name, field);
    rank = rank * (int)sizeof name + (int)strlen(name);
    if (out[0] && (rank > *best || (rank == *best && strcmp(name, out) > 0))) return;
    *best = rank;
    out[0] = '\0';
    lp_append(out, size, name);
}

void lp_lua_module_name(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        uint64_t state, uint64_t function, char *out, size_t size) {
    struct search search;
    struct nodes modules = {0, 0};
    size_t guesses = layout->family == LP_LUA_JIT ? 1 : sizeof table_layouts / sizeof search.table;
    for (size_t i = 0; i < guesses && !modules.at; i++) {
        search = (struct search){layout, memory, MAX_NODES, table_layouts[i]};
        modules = loaded_modules(&search, state);
    }
    char module[KEY_SIZE], field[KEY_SIZE];
    int best = 0;
    out[0] = '\0';
    for (; modules.at < modules.end; modules.at += node_size(layout))
        for (struct nodes fields = nodes_of(&search, modules.at); fields.at < fields.end;
             fields.at += node_size(layout)) {
            struct lp_lua_frame value = lp_lua_function_in(layout, memory, fields.at);
            if (value.kind == LP_FRAME_C && value.function == function &&
                read_key(&search, modules.at, module) && read_key(&search, fields.at, field))
                offer(module, field, &best, out, size);
        }
}
