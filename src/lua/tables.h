/* tables.h: looks at the fields of a few tables, in the target or from outside it.
 *
 * Hosts move the fields of a table, so its layout is the one under which package.loaded is found.
 * `memory` is checked, never NULL.
 */
#ifndef LP_LUA_TABLES_H
#define LP_LUA_TABLES_H

#include "src/lua/family.h"

#define LP_MAX_NODES 65536 /* in one search, over all tables */
#define LP_KEY_SIZE 64

/* Where a PUC table keeps the size and the address of its hash part. */
struct lp_table_form {
    uint8_t size, nodes;
};

/* The hash part of a table. A node starts with its value. */
struct lp_nodes {
    uint64_t at, end;
};

/* One search. */
struct lp_tables {
    const struct lp_lua_layout *layout;
    struct lp_memory *memory;
    unsigned nodes_left;
    struct lp_table_form form;
    struct lp_nodes modules; /* package.loaded; empty if it was not found */
};

struct lp_tables lp_tables_open(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                uint64_t global);

static inline uint64_t lp_node_size(const struct lp_lua_layout *layout) {
    return lp_lua_traits_of(layout)->node.size;
}

/* `value` is the address of a value. The nodes are empty unless that is a table. */
struct lp_nodes lp_nodes_of(struct lp_tables *tables, uint64_t value);

/* Returns false unless the node's key is a string. */
bool lp_node_key(const struct lp_tables *tables, uint64_t node, char key[LP_KEY_SIZE]);

/* The node with this key, or 0. Its value may be nil. */
uint64_t lp_node_named(const struct lp_tables *tables, struct lp_nodes nodes, const char *name);

/* The address of the text of a value that is a string, or 0. */
uint64_t lp_text_in(const struct lp_tables *tables, uint64_t value);

bool lp_table_has_metatable(const struct lp_tables *tables, uint64_t value);

/* Whether the table in a value has an array part. `text` gets the address of the text of its first
 * item, or 0. */
bool lp_table_has_items(const struct lp_tables *tables, uint64_t value, uint64_t *text);

#endif
