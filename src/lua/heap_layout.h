/* heap_layout.h: the sizes and fields of each Lua's objects, beyond family.h's traits.
 *
 * Fields are offsets in bytes, and 0 marks one that a version lacks. Like layout.h's they are only
 * a guess, until lp_lua_heap_open has checked them against a live state.
 */
#ifndef LP_LUA_HEAP_LAYOUT_H
#define LP_LUA_HEAP_LAYOUT_H

#include "src/lua/family.h"

enum lp_object_kind {
    LP_OBJECT_NONE,
    LP_OBJECT_STRING,
    LP_OBJECT_TABLE,
    LP_OBJECT_FUNCTION,
    LP_OBJECT_USERDATA,
    LP_OBJECT_THREAD,
    LP_OBJECT_PROTO,
    LP_OBJECT_UPVALUE,
    LP_OBJECT_CDATA,
    LP_OBJECT_TRACE,
};

#define LP_MAX_TABLE_SIZE 80

struct lp_table_layout {
    uint8_t size, metatable, array, array_count, nodes;
    uint8_t node_count;   /* PUC Lua: a byte with its logarithm; LuaJIT: the count less 1 */
    uint8_t inline_count; /* LuaJIT: the slots that were allocated with the table */
    uint8_t lacks_nodes;  /* 5.5: a byte with a flag for having no hash part */
    uint8_t rounds_up;    /* 5.4: a byte whose top bit says that `array_count` is only a border */
};

/* From the start of the global state. */
struct lp_root_layout {
    uint16_t size;
    uint16_t registry, main_thread;
    uint16_t metatables;            /* PUC Lua: of the basic types */
    uint16_t strings, string_count; /* the table of interned strings; in LuaJIT the count less 1 */
    uint16_t buffer;                /* PUC Lua: the size of the shared buffer; LuaJIT: the buffer */
    uint16_t objects, finalizable, finalizing, fixed; /* the collector's lists */
};

struct lp_heap_layout {
    uint8_t kinds[16]; /* enum lp_object_kind, by the type in an object's header */
    uint8_t text_unit; /* LuaJIT: a string's text and its NUL take a multiple of this */
    struct lp_table_layout table;
    bool tags_are_types;  /* a value's tag has no bits for a variant, or for being collectable */
    bool has_ephemerons;  /* a table with weak keys holds a value only while its key lives */
    bool has_split_array; /* a table keeps the tags of its array apart from the values */
    struct {
        uint8_t is_c;                  /* else its type tells */
        uint8_t environment, upvalues; /* the latter of a Lua closure */
    } closure;
    struct {
        uint8_t size, value;
        uint8_t users; /* 5.3 counts them, and gives an upvalue no header */
    } upvalue;
    struct {
        uint8_t size, metatable, length;
        uint8_t environment, user_table; /* 5.1 and LuaJIT; 5.2 */
        uint8_t value_tag, value;        /* 5.3 */
        uint8_t value_count, values;     /* from 5.4 */
        uint8_t type;                    /* LuaJIT */
    } userdata;
    struct {
        uint8_t size, line_size;
        uint8_t flags; /* 5.5, where they may say that the host owns the code */
        uint8_t total; /* LuaJIT: the size with all its arrays */
    } proto;
    struct {
        uint8_t size, call_size, spare_slots;
        uint8_t base; /* how far before a CallInfo's pc its base is; else it follows `func` */
        uint8_t environment; /* from the field `stack` */
    } thread;
    struct {
        uint8_t size, type, type_size;
    } cdata;
    struct {
        uint8_t size, code, first, end, proto;
        uint8_t snapshots, snapshot_size, entries, entry_count_size;
    } trace;
    struct lp_root_layout roots;
};

/* The layouts that releases and known hosts of a family have, by number from 0. Returns false past
 * the last. It may set the fields of strings in `layout`, where they go with the others. */
bool lp_heap_layout_guess(struct lp_lua_layout *layout, unsigned number,
                          struct lp_heap_layout *guess);

#endif
