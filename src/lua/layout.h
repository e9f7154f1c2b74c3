/* layout.h: where each Lua keeps what we read, on 64-bit little-endian machines.
 *
 * A stock layout is only a first guess. Nothing may rely on it until lp_lua_fit has checked it
 * against a live state, and moved the fields that a patch release or a host has moved.
 */
#ifndef LP_LUA_LAYOUT_H
#define LP_LUA_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

#include "src/lua/memory.h"

/* family.c has the traits of each. The numbers pass through shared memory, so add at the end. */
enum lp_lua_family {
    LP_LUA_NONE,
    LP_LUA_51,
    LP_LUA_52,
    LP_LUA_53,
    LP_LUA_54,
    LP_LUA_55,
    LP_LUA_JIT,
    LP_LUA_FAMILIES
};

#define LP_LUA_SUPPORTED "Lua 5.1 to 5.5 and LuaJIT"

/* Each level includes those before it. */
enum lp_lua_trust { LP_TRUST_NONE, LP_TRUST_STATE, LP_TRUST_FUNCTIONS, LP_TRUST_ALL };

#define LP_LUA_YIELD 1 /* the status, in every version */

/* The fields of a state, a CallInfo, a string and a prototype. Apart from LP_CI_FUNC, an offset of
 * 0 marks a field that the Lua lacks. In LuaJIT LP_L_CALL is `base`. */
enum { LP_L_STATUS, LP_L_TOP, LP_L_GLOBAL, LP_L_CALL, LP_L_PC, LP_L_LAST, LP_L_STACK, LP_L_END };
enum { LP_CI_FUNC, LP_CI_PREVIOUS, LP_CI_NEXT, LP_CI_PC, LP_CI_EXTRA, LP_CI_TAIL, LP_CI_END };
enum { LP_STR_SHORT_LENGTH, LP_STR_LENGTH, LP_STR_TEXT, LP_STR_END };
enum {
    LP_P_UPVALUE_COUNT, /* ints */
    LP_P_CONSTANT_COUNT,
    LP_P_CODE_SIZE,
    LP_P_LINE_COUNT,
    LP_P_CHILD_COUNT,
    LP_P_LOCAL_COUNT,
    LP_P_ANCHOR_COUNT,
    LP_P_DEFINED,
    LP_P_LAST_DEFINED, /* in LuaJIT, the number of lines */
    LP_P_CONSTANTS,    /* pointers */
    LP_P_CODE,         /* in LuaJIT, the size of the structure, which the code follows */
    LP_P_UPVALUES,
    LP_P_LINES,
    LP_P_ANCHORS,
    LP_P_LOCALS,
    LP_P_SOURCE,
    LP_P_END
};

/* It has no padding, so that two can be compared as bytes. */
struct __attribute__((packed)) lp_lua_layout {
    uint8_t family;     /* enum lp_lua_family */
    uint8_t trust;      /* enum lp_lua_trust */
    uint8_t reference;  /* bytes in a reference to an object: 4 in LuaJIT without GC64, else 8 */
    uint8_t closure;    /* a closure's prototype or C function */
    uint8_t first_call; /* from 5.2: the CallInfo within a state, which the fit finds */
    uint8_t state[LP_L_END];
    uint8_t call[LP_CI_END];
    uint8_t string[LP_STR_END];
    uint8_t proto[LP_P_END];
    uint32_t tail_mask; /* at LP_CI_TAIL: the frame was entered by a tail call */
};

/* Types in object headers and value tags of PUC Lua, and in object headers of LuaJIT. */
enum { LP_T_NUMBER = 3, LP_T_STRING = 4, LP_T_TABLE = 5, LP_T_FUNCTION = 6, LP_T_THREAD = 8 };
enum { LP_JIT_STRING = 4, LP_JIT_THREAD = 6, LP_JIT_PROTO = 7, LP_JIT_FUNCTION = 8 };
enum { LP_JIT_TRACE = 9, LP_JIT_TABLE = 11 };
enum { LP_TAG_LUA_CLOSURE = 0x46, LP_TAG_LIGHT_FUNCTION = 0x16, LP_TAG_C_CLOSURE = 0x66 };

#define LP_VALUE_SIZE UINT64_C(16) /* PUC Lua: 8 bytes of value, then the tag */
#define LP_51_CALL_SIZE UINT64_C(40)
#define LP_51_BASE_CALL 16 /* from LP_L_STACK to `base_ci` */

/* These two choose between walkers, so they are not traits in a table: with a constant family in
 * the layout, the compiler keeps only one walker. */
LP_INLINE bool lp_lua_is_jit(const struct lp_lua_layout *layout) {
    return layout->family == LP_LUA_JIT;
}

/* Lua 5.1 keeps its CallInfos in an array, and marks a C function in the closure, not in the
 * value's tag. */
LP_INLINE bool lp_lua_has_call_array(const struct lp_lua_layout *layout) {
    return layout->family == LP_LUA_51;
}

LP_INLINE uint64_t lp_lua_value_size(const struct lp_lua_layout *layout) {
    return lp_lua_is_jit(layout) ? 8 : LP_VALUE_SIZE;
}

/* Where a collectable object has its type byte. */
LP_INLINE unsigned lp_lua_type_offset(const struct lp_lua_layout *layout) {
    return lp_lua_is_jit(layout) ? layout->reference + 1u : 8;
}

LP_INLINE unsigned lp_lua_object_type(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                      uint64_t object) {
    if (lp_lua_is_jit(layout)) return lp_peek(memory, object + layout->reference + 1, 1);
    return lp_peek(memory, object + 8, 1) & 0xf;
}

/* What lp_lua_object_type gives for a lua_State. */
LP_INLINE unsigned lp_lua_thread_type(const struct lp_lua_layout *layout) {
    return lp_lua_is_jit(layout) ? LP_JIT_THREAD : LP_T_THREAD;
}

LP_INLINE uint64_t lp_lua_reference(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                    uint64_t address) {
    return layout->reference == 4 ? lp_peek(memory, address, 4) : lp_peek(memory, address, 8);
}

/* The object in a LuaJIT value or frame slot. */
LP_INLINE uint64_t lp_jit_object(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                 uint64_t slot) {
    return lp_lua_reference(layout, memory, slot) & ((UINT64_C(1) << 47) - 1);
}

/* The type of a LuaJIT value, numbered as in object headers. */
LP_INLINE int64_t lp_jit_value_type(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                    uint64_t slot) {
    return ~((int64_t)lp_peek(memory, slot, 8) >> (layout->reference == 8 ? 47 : 32));
}

/* The object in a value, if its type is `puc` in PUC Lua or `jit` in LuaJIT; else 0. */
LP_INLINE uint64_t lp_lua_object_in(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                    uint64_t slot, unsigned puc, int jit) {
    if (!lp_lua_is_jit(layout))
        return (lp_peek(memory, slot + 8, 1) & 15) == puc ? lp_peek(memory, slot, 8) : 0;
    return lp_jit_value_type(layout, memory, slot) == jit ? lp_jit_object(layout, memory, slot) : 0;
}

LP_INLINE uint64_t lp_lua_global(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                 uint64_t state) {
    return lp_lua_reference(layout, memory, state + layout->state[LP_L_GLOBAL]);
}

#endif
