#include "src/lua/error_value.h"

#include "src/wire/text.h"

#define MOST_NODES 64 /* a larger table is no error, but something that was at hand */
#define MOST_FIELDS 4

/* PUC Lua's types, with booleans told apart. */
enum type { NIL, FALSE, LIGHT, NUMBER, STRING, TABLE, FUNCTION, USERDATA, THREAD, TRUE };

static enum type type_of(const struct lp_tables *tables, uint64_t value) {
    static const uint8_t of_jit[] = {NIL,      FALSE,  TRUE,     LIGHT,    STRING,
                                     USERDATA, THREAD, USERDATA, FUNCTION, USERDATA,
                                     USERDATA, TABLE,  USERDATA};
    if (lp_lua_is_jit(tables->layout)) {
        uint32_t type = (uint32_t)lp_jit_value_type(tables->layout, tables->memory, value);
        return type < sizeof of_jit ? of_jit[type] : NUMBER;
    }
    unsigned tag = lp_peek(tables->memory, value + 8, 1);
    if ((tag & 15) != FALSE) return (tag & 15) <= THREAD ? tag & 15 : USERDATA;
    bool is_in_tag = lp_lua_traits_of(tables->layout)->node.key_tag; /* both came with 5.4 */
    return (is_in_tag ? tag >> 4 : lp_peek(tables->memory, value, 4)) ? TRUE : FALSE;
}

/* Returns false for a number that is not whole. */
static bool read_integer(const struct lp_tables *tables, uint64_t value, int64_t *integer) {
    enum { JIT_INTEGER = 13 };
    const struct lp_lua_layout *layout = tables->layout;
    uint64_t bits = lp_peek(tables->memory, value, 8);
    double number;
    memcpy(&number, &bits, sizeof number);
    if (!lp_lua_is_jit(layout)) {
        *integer = (int64_t)bits;
        if (lp_peek(tables->memory, value + 8, 1) == lp_lua_traits_of(layout)->integer_tag)
            return true;
    } else if (lp_jit_value_type(layout, tables->memory, value) == JIT_INTEGER) {
        number = (int32_t)bits;
    }
    if (!(number > -0x1p53 && number < 0x1p53)) return false;
    *integer = (int64_t)number;
    return (double)*integer == number;
}

static void add(char *text, const char *more) {
    lp_append(text, LP_MAX_MESSAGE, more);
}

static void add_string(const struct lp_tables *tables, uint64_t address, char *text) {
    size_t at = strlen(text);
    lp_peek_text(tables->memory, address, text + at, LP_MAX_MESSAGE - at);
}

static void add_value(const struct lp_tables *tables, uint64_t value, char *text) {
    static const char names[][20] = {
        "nil",       "false",        "(a light userdata)", "(a number)",    "",
        "(a table)", "(a function)", "(a userdata)",       "(a coroutine)", "true"};
    enum type type = type_of(tables, value);
    int64_t integer;
    if (type == STRING) {
        add_string(tables, lp_text_in(tables, value), text);
    } else if (type == NUMBER && read_integer(tables, value, &integer)) {
        add(text, integer < 0 ? "-" : "");
        lp_append_number(text, LP_MAX_MESSAGE,
                         integer < 0 ? -(uint64_t)integer : (uint64_t)integer);
    } else {
        add(text, names[type]);
    }
}

static uint64_t message_among(const struct lp_tables *tables, struct lp_nodes nodes) {
    static const char keys[][8] = {"message", "msg", "err", "error", "errmsg", "reason"};
    uint64_t text = 0;
    for (size_t i = 0; i < sizeof keys / sizeof *keys && !text; i++) {
        uint64_t node = lp_node_named(tables, nodes, keys[i]);
        if (node) text = lp_text_in(tables, node);
    }
    return text;
}

static bool is_plain(enum type type) {
    return type == STRING || type == NUMBER || type == TRUE || type == FALSE;
}

/* The plain field whose key comes next after `key`, which it replaces; or 0. Nodes are in another
 * order on each run. */
static uint64_t next_field(const struct lp_tables *tables, struct lp_nodes nodes,
                           char key[LP_KEY_SIZE]) {
    char own[LP_KEY_SIZE], best[LP_KEY_SIZE] = "";
    uint64_t found = 0;
    for (; nodes.at < nodes.end; nodes.at += lp_node_size(tables->layout))
        if (is_plain(type_of(tables, nodes.at)) && lp_node_key(tables, nodes.at, own) &&
            strcmp(own, key) > 0 && (!found || strcmp(own, best) < 0)) {
            found = nodes.at;
            memcpy(best, own, sizeof best);
        }
    memcpy(key, best, sizeof best);
    return found;
}

/* Returns false if it has no plain field. */
static bool add_fields(const struct lp_tables *tables, struct lp_nodes nodes, char *text) {
    char key[LP_KEY_SIZE] = "";
    unsigned count = 0;
    for (uint64_t node; count <= MOST_FIELDS && (node = next_field(tables, nodes, key)); count++) {
        const char *quote = type_of(tables, node) == STRING ? "\"" : "";
        add(text, count ? ", " : "{");
        add(text, count == MOST_FIELDS ? "..." : key);
        if (count == MOST_FIELDS) continue;
        add(text, " = ");
        add(text, quote);
        add_value(tables, node, text);
        add(text, quote);
    }
    add(text, count ? "}" : "");
    return count;
}

static bool has_values(const struct lp_tables *tables, struct lp_nodes nodes) {
    for (; nodes.at < nodes.end; nodes.at += lp_node_size(tables->layout))
        if (type_of(tables, nodes.at) != NIL) return true;
    return false;
}

static enum lp_error_form read_table(struct lp_tables *tables, uint64_t value, char *text) {
    tables->nodes_left = MOST_NODES;
    struct lp_nodes nodes = lp_nodes_of(tables, value);
    uint64_t first, message = message_among(tables, nodes);
    bool has_items = lp_table_has_items(tables, value, &first);
    if (message || first) {
        add_string(tables, message ? message : first, text);
        return LP_ERROR_MESSAGE;
    }
    if (add_fields(tables, nodes, text)) return LP_ERROR_DATA;
    bool is_empty = nodes.at && !has_items && !has_values(tables, nodes) &&
                    !lp_table_has_metatable(tables, value);
    add(text, is_empty ? "{}" : "(a table)");
    return is_empty ? LP_ERROR_EMPTY : LP_ERROR_TABLE;
}

void lp_lua_read_error(struct lp_tables *tables, uint64_t value, struct lp_long_failure *failure,
                       char text[LP_MAX_MESSAGE]) {
    static const uint8_t forms[] = {
        [NIL] = LP_ERROR_EMPTY,      [FALSE] = LP_ERROR_EMPTY,       [LIGHT] = LP_ERROR_EMPTY,
        [NUMBER] = LP_ERROR_DATA,    [STRING] = LP_ERROR_MESSAGE,    [TABLE] = LP_ERROR_TABLE,
        [FUNCTION] = LP_ERROR_EMPTY, [USERDATA] = LP_ERROR_USERDATA, [THREAD] = LP_ERROR_EMPTY,
        [TRUE] = LP_ERROR_EMPTY};
    enum type type = type_of(tables, value);
    text[0] = '\0';
    failure->form = forms[type];
    if (type == TABLE && tables->form.nodes)
        failure->form = read_table(tables, value, text);
    else
        add_value(tables, value, text);
    if (type == TABLE || type == USERDATA)
        failure->object = lp_lua_is_jit(tables->layout)
                              ? lp_jit_object(tables->layout, tables->memory, value)
                              : lp_peek(tables->memory, value, 8);
    failure->is_cut = strlen(text) == LP_MAX_MESSAGE - 1;
}
