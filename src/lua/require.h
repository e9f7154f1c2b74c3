/* require.h: tells the calls that `require` makes, to its searchers and to a module's loader.
 *
 * The function has no symbol, and a program may have renamed it. But no other function of Lua's
 * own libraries calls anything with these values on its stack. The state is inside lua_call, or in
 * LuaJIT at the start of lj_vm_call, and so is whole.
 */
#ifndef LP_LUA_REQUIRE_H
#define LP_LUA_REQUIRE_H

#include "src/lua/walk.h"

/* The first argument of the C function that is running. */
LP_INLINE uint64_t lp_first_slot(const struct lp_lua_layout *layout, uint64_t state) {
    uint64_t call = lp_peek(NULL, state + layout->state[LP_L_CALL], 8);
    if (layout->family == LP_LUA_JIT) return call;
    return lp_peek(NULL, call + layout->call[LP_CI_FUNC], 8) + LP_VALUE_SIZE;
}

/* `type` is LP_T_STRING or LP_T_TABLE. */
LP_INLINE bool lp_slot_holds(const struct lp_lua_layout *layout, uint64_t slot, unsigned type) {
    if (layout->family != LP_LUA_JIT) return (lp_peek(NULL, slot + 8, 1) & 0xf) == type;
    int64_t tag = (int64_t)lp_peek(NULL, slot, 8) >> (layout->reference == 8 ? 47 : 32);
    return ~tag == (type == LP_T_STRING ? LP_JIT_STRING : LP_JIT_TABLE);
}

/* The string object that names the module, or 0 if the caller is another function. */
LP_INLINE uint64_t lp_lua_required(const struct lp_lua_layout *layout, uint64_t state,
                                   int arguments) {
    uint64_t size = lp_lua_value_size(layout), first = lp_first_slot(layout, state);
    uint64_t top = lp_peek(NULL, state + layout->state[LP_L_TOP], 8);
    if (arguments < 1 || top < first + 5 * size || !lp_slot_holds(layout, first, LP_T_STRING) ||
        !lp_slot_holds(layout, first + size, LP_T_TABLE) ||
        !lp_slot_holds(layout, top - (uint64_t)arguments * size, LP_T_STRING))
        return 0;
    bool is_old = layout->family == LP_LUA_51 || layout->family == LP_LUA_JIT;
    bool has_link = layout->family == LP_LUA_JIT && layout->reference == 8; /* after the callee */
    /* name, loaded, nil, searchers, complaints, callee, name; or in a closure: name, loaded,
     * searchers, ... */
    bool fits = is_old ? top == first + (7 + has_link) * size &&
                             lp_slot_holds(layout, first + 3 * size, LP_T_TABLE) &&
                             lp_slot_holds(layout, first + 4 * size, LP_T_STRING)
                       : lp_peek(NULL, first - 8, 1) == LP_TAG_C_CLOSURE &&
                             lp_slot_holds(layout, first + 2 * size, LP_T_TABLE);
    if (!fits) return 0;
    return layout->family == LP_LUA_JIT ? lp_jit_object(layout, NULL, first)
                                        : lp_peek(NULL, first, 8);
}

#endif
