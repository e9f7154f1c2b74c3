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
    if (lp_lua_is_jit(layout)) return call;
    return lp_peek(NULL, call + layout->call[LP_CI_FUNC], 8) + LP_VALUE_SIZE;
}

/* `type` is LP_T_STRING or LP_T_TABLE. */
LP_INLINE bool lp_slot_holds(const struct lp_lua_layout *layout, uint64_t slot, unsigned type) {
    if (!lp_lua_is_jit(layout)) return (lp_peek(NULL, slot + 8, 1) & 0xf) == type;
    return lp_jit_value_type(layout, NULL, slot) ==
           (type == LP_T_STRING ? LP_JIT_STRING : LP_JIT_TABLE);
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
    bool has_link = lp_lua_is_jit(layout) && layout->reference == 8; /* after the callee */
    /* The stack of a closure starts with the name, package.loaded and the searchers. Otherwise it
     * is the name, package.loaded, nil, the searchers, their complaints, the callee and the name.
     */
    bool fits = !lp_lua_is_jit(layout) && lp_lua_traits_of(layout)->require_is_closure
                    ? lp_peek(NULL, first - 8, 1) == LP_TAG_C_CLOSURE &&
                          lp_slot_holds(layout, first + 2 * size, LP_T_TABLE)
                    : top == first + (7 + has_link) * size &&
                          lp_slot_holds(layout, first + 3 * size, LP_T_TABLE) &&
                          lp_slot_holds(layout, first + 4 * size, LP_T_STRING);
    if (!fits) return 0;
    return lp_lua_is_jit(layout) ? lp_jit_object(layout, NULL, first) : lp_peek(NULL, first, 8);
}

#endif
