#include "src/lua/tables.h"

#include "src/lua/function.h"

#define REGISTRY_REACH 512 /* the registry is the first table in the global state */

/* 5.2.4 and later; the releases before; Redis's; and with a field added to tables or to all
 * objects. */
static const struct lp_table_form forms[] = {{11, 24}, {11, 32}, {16, 40},
                                             {11, 40}, {17, 32}, {25, 40}};

static uint64_t table_in(const struct lp_tables *tables, uint64_t value) {
    return lp_lua_object_in(tables->layout, tables->memory, value, LP_T_TABLE, LP_JIT_TABLE);
}

struct lp_nodes lp_nodes_of(struct lp_tables *tables, uint64_t value) {
    const struct lp_lua_layout *layout = tables->layout;
    struct lp_memory *memory = tables->memory;
    uint64_t table = table_in(tables, value), first, count;
    bool jit = lp_lua_is_jit(layout), narrow = layout->reference == 4;
    if (!table || lp_lua_object_type(layout, memory, table) != (jit ? LP_JIT_TABLE : LP_T_TABLE))
        return (struct lp_nodes){0, 0};
    if (jit) {
        first = lp_lua_reference(layout, memory, table + (narrow ? 20 : 40));
        count = lp_peek(memory, table + (narrow ? 28 : 52), 4) + 1;
    } else {
        first = lp_peek(memory, table + tables->form.nodes, 8);
        count = UINT64_C(1) << (lp_peek(memory, table + tables->form.size, 1) & 31);
    }
    if (count > tables->nodes_left) return (struct lp_nodes){0, 0};
    tables->nodes_left -= count;
    return (struct lp_nodes){first, first + count * lp_node_size(layout)};
}

uint64_t lp_text_in(const struct lp_tables *tables, uint64_t value) {
    return lp_lua_text(
        tables->layout, tables->memory,
        lp_lua_object_in(tables->layout, tables->memory, value, LP_T_STRING, LP_JIT_STRING));
}

/* The same for a string whose tag is kept apart from it. */
static uint64_t text_with_tag(const struct lp_tables *tables, uint64_t object, uint64_t tag) {
    if ((lp_peek(tables->memory, tag, 1) & 15) != LP_T_STRING) return 0;
    return lp_lua_text(tables->layout, tables->memory, lp_peek(tables->memory, object, 8));
}

bool lp_node_key(const struct lp_tables *tables, uint64_t node, char key[LP_KEY_SIZE]) {
    const struct lp_lua_traits *traits = lp_lua_traits_of(tables->layout);
    uint64_t text = traits->node.key_tag ? text_with_tag(tables, node + traits->node.key,
                                                         node + traits->node.key_tag)
                                         : lp_text_in(tables, node + traits->node.key);
    return lp_peek_text(tables->memory, text, key, LP_KEY_SIZE) > 0;
}

uint64_t lp_node_named(const struct lp_tables *tables, struct lp_nodes nodes, const char *name) {
    char key[LP_KEY_SIZE];
    for (; nodes.at < nodes.end; nodes.at += lp_node_size(tables->layout))
        if (lp_node_key(tables, nodes.at, key) && strcmp(key, name) == 0) return nodes.at;
    return 0;
}

/* Lua 5.1 keeps it before the array, and later ones after the nodes. 5.5 has no field between. */
bool lp_table_has_metatable(const struct lp_tables *tables, uint64_t value) {
    const struct lp_lua_layout *layout = tables->layout;
    unsigned offset = lp_lua_is_jit(layout)                        ? 4u * layout->reference
                      : layout->family == LP_LUA_51                ? tables->form.nodes - 16u
                      : lp_lua_traits_of(layout)->array_grows_down ? tables->form.nodes + 8u
                                                                   : tables->form.nodes + 16u;
    return lp_lua_reference(layout, tables->memory, table_in(tables, value) + offset) != 0;
}

/* In PUC Lua the address of the array comes just before that of the nodes. LuaJIT's array starts
 * with the item 0. */
bool lp_table_has_items(const struct lp_tables *tables, uint64_t value, uint64_t *text) {
    const struct lp_lua_layout *layout = tables->layout;
    uint64_t table = table_in(tables, value), size = layout->reference;
    bool jit = lp_lua_is_jit(layout);
    uint64_t array = lp_lua_reference(layout, tables->memory,
                                      table + (jit ? 2 * size : tables->form.nodes - 8u));
    *text = 0;
    if (!array || (jit && lp_peek(tables->memory, table + 6 * size, 4) < 2)) return false;
    *text = lp_lua_traits_of(layout)->array_grows_down ? text_with_tag(tables, array - 8, array + 4)
                                                       : lp_text_in(tables, array + (jit ? 8 : 0));
    return true;
}

static struct lp_nodes loaded_modules(struct lp_tables *tables, uint64_t global) {
    char key[LP_KEY_SIZE];
    for (uint64_t at = global + 16; at < global + REGISTRY_REACH; at += 8)
        for (struct lp_nodes registry = lp_nodes_of(tables, at); registry.at < registry.end;
             registry.at += lp_node_size(tables->layout))
            if (table_in(tables, registry.at) && lp_node_key(tables, registry.at, key) &&
                strcmp(key, "_LOADED") == 0)
                return lp_nodes_of(tables, registry.at);
    return (struct lp_nodes){0, 0};
}

struct lp_tables lp_tables_open(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                uint64_t global) {
    struct lp_tables tables = {0};
    size_t guesses = lp_lua_is_jit(layout) ? 1 : sizeof forms / sizeof *forms;
    for (size_t i = 0; i < guesses && !tables.modules.at; i++) {
        tables = (struct lp_tables){layout, memory, LP_MAX_NODES, forms[i]};
        tables.modules = loaded_modules(&tables, global);
    }
    return tables;
}
