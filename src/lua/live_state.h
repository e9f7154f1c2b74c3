/* live_state.h: small questions about a lua_State of this process, asked from within a hook.
 *
 * The layout must be trusted. Those without a `memory` read the state directly.
 */
#ifndef LP_LUA_LIVE_STATE_H
#define LP_LUA_LIVE_STATE_H

#include "src/lua/walk.h"

/* No allocator gives a block of so many bytes a mapping of its own. */
#define LP_SMALL_STACK 100000

#define LP_LARGEST_STATE 256 /* bytes; more than any lua_State */

/* A builtin goes by its number, and another C function by its address. */
#define LP_JIT_BUILTINS 256

/* Whether an object's header says that it is a lua_State. */
LP_INLINE bool lp_lua_has_state_type(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                     uint64_t object) {
    return lp_lua_object_type(layout, memory, object) ==
           (layout->family == LP_LUA_JIT ? LP_JIT_THREAD : LP_T_THREAD);
}

/* How much of the state's stack is in use. */
LP_INLINE uint64_t lp_lua_stack_bytes(const struct lp_lua_layout *layout, uint64_t state) {
    uint64_t bottom = lp_lua_reference(layout, NULL, state + layout->state[LP_L_STACK]);
    return lp_peek(NULL, state + layout->state[LP_L_TOP], 8) - bottom;
}

/* The closure that a call runs. `call` is the value of a state's LP_L_CALL. */
LP_INLINE uint64_t lp_lua_closure_of_call(const struct lp_lua_layout *layout, uint64_t call) {
    if (layout->family == LP_LUA_JIT) return lp_jit_frame_object(layout, NULL, call - 8);
    return lp_peek(NULL, lp_peek(NULL, call + layout->call[LP_CI_FUNC], 8), 8);
}

/* The slot of the function that a coroutine is about to start with, or 0 if LuaJIT has none.
 * `arguments` is as lp_lua_resume_arguments gives it. */
LP_INLINE uint64_t lp_lua_body_slot(const struct lp_lua_layout *layout, uint64_t state,
                                    long arguments) {
    if (layout->family != LP_LUA_JIT)
        return lp_peek(NULL, state + layout->state[LP_L_TOP], 8) -
               (uint64_t)(arguments + 1) * LP_VALUE_SIZE;
    uint64_t slot = (uint64_t)arguments - lp_jit_frame_size(layout);
    return slot >= lp_peek(NULL, state + layout->state[LP_L_CALL], 8) ? slot : 0;
}

/* A call to C may come from a signal handler, or from the allocator while Lua moves its stack. The
 * old stack is then sure to be mapped only if it is small. */
LP_INLINE bool lp_lua_has_small_stack(const struct lp_lua_layout *layout, uint64_t state) {
    return lp_lua_reference(layout, NULL, state + layout->state[LP_L_LAST]) -
               lp_lua_reference(layout, NULL, state + layout->state[LP_L_STACK]) <=
           LP_SMALL_STACK;
}

/* Whether the stack of a state that calls C is safe to walk without probes, given that it is
 * mapped. Around a move, the frames hold offsets or old pointers for a moment. Lua corrects them
 * from one end to the other, so we check the call that comes last, and the innermost. */
LP_INLINE bool lp_lua_is_steady(const struct lp_lua_layout *layout, uint64_t state) {
    uint64_t first = lp_lua_reference(layout, NULL, state + layout->state[LP_L_STACK]);
    uint64_t size = lp_lua_reference(layout, NULL, state + layout->state[LP_L_LAST]) - first;
    uint64_t call = lp_peek(NULL, state + layout->state[LP_L_CALL], 8);
    if (!lp_lua_has_state_type(layout, NULL, state) ||
        lp_peek(NULL, state + layout->state[LP_L_STATUS], 1))
        return false;
    if (layout->family == LP_LUA_JIT) return call - first <= size;
    uint64_t last_corrected = layout->family == LP_LUA_51 ? call : state + layout->first_call;
    return lp_peek(NULL, call + layout->call[LP_CI_FUNC], 8) - first <= size &&
           lp_peek(NULL, last_corrected + layout->call[LP_CI_FUNC], 8) - first <= size;
}

/* Whether lua_gethook is safe to call on what may be a freed state. It reads the state itself, or
 * in LuaJIT the global state. */
LP_INLINE bool lp_lua_can_ask_for_hook(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                       uint64_t state) {
    char bytes[LP_LARGEST_STATE];
    if (!lp_lua_has_state_type(layout, memory, state)) return false;
    uint64_t holder = layout->family == LP_LUA_JIT
                          ? lp_lua_global(layout, memory, state) + LP_LARGEST_STATE
                          : state;
    return memory->read(memory, holder, bytes, sizeof bytes);
}

/* Where one of LuaJIT's builtins keeps the address of its code, or 0 for any other function. */
LP_INLINE uint64_t lp_jit_builtin_code_slot(const struct lp_lua_layout *layout, uint64_t closure) {
    struct lp_lua_frame function = lp_jit_function(layout, NULL, closure);
    bool is_builtin = function.kind == LP_FRAME_C && function.function < LP_JIT_BUILTINS;
    return is_builtin ? closure + layout->closure + 8 : 0;
}

#endif
