/* behaviour.h: how the families of Lua differ in what they do, for code that hooks their functions.
 *
 * A new family of PUC Lua answers them by its traits. They are inline, because most are asked at
 * every resume or call.
 */
#ifndef LP_LUA_BEHAVIOUR_H
#define LP_LUA_BEHAVIOUR_H

#include "src/lua/api.h"

/* Whether every resume calls lua_resume, which may still refuse it. LuaJIT resumes in assembly, so
 * we hook lj_vm_resume, which is reached only by resumes that LuaJIT has accepted. */
LP_INLINE bool lp_lua_resumes_through_api(enum lp_lua_family family) {
    return family != LP_LUA_JIT;
}

/* The arguments of a coroutine, from the second and third parameters of the hooked resume: their
 * number, or in LuaJIT the address of the first. */
LP_INLINE long lp_lua_resume_arguments(enum lp_lua_family family, long second, long third) {
    return family == LP_LUA_JIT ? second
                                : (int)(lp_lua_traits[family].resume_takes_from ? third : second);
}

/* Whether a yield may leave C frames by longjmp. */
LP_INLINE bool lp_lua_yields_by_longjmp(enum lp_lua_family family) {
    return family != LP_LUA_JIT;
}

/* Whether resetting a coroutine may run its code. OpenResty's lua_resetthread runs none. */
LP_INLINE bool lp_lua_closes_coroutines(enum lp_lua_family family) {
    return family != LP_LUA_JIT;
}

/* Whether the hook of lua_callk stands on lj_vm_call. LuaJIT's `require` may go there without
 * passing lua_call, so that hook is where we look for it. */
LP_INLINE bool lp_lua_requires_through_vm(enum lp_lua_family family) {
    return family == LP_LUA_JIT;
}

/* The number of arguments in a call that `require` makes, from the hook's second parameter. */
LP_INLINE int lp_lua_require_arguments(enum lp_lua_family family, long second) {
    return lp_lua_requires_through_vm(family) ? 1 : (int)second;
}

/* The function through which all code is loaded. */
LP_INLINE enum lp_api lp_lua_load_function(enum lp_lua_family family) {
    return family == LP_LUA_JIT ? LP_API_lua_loadx : LP_API_lua_load;
}

/* Whether the context that lua_pcallk hands to its continuation is as wide as a pointer. */
LP_INLINE bool lp_lua_has_wide_context(enum lp_lua_family family) {
    return lp_lua_traits[family].continuation_has_context;
}

/* Whether `pcall` can catch an error unseen by our hooks. In 5.2 the context is too narrow for us
 * to follow a continuation, and LuaJIT's `pcall` calls no function of the API. */
LP_INLINE bool lp_lua_hides_caught_errors(enum lp_lua_family family) {
    return family == LP_LUA_JIT || family == LP_LUA_52;
}

/* Whether the stack of a state that is in a C function can be read as if it had yielded. */
LP_INLINE bool lp_lua_call_reads_as_yield(enum lp_lua_family family) {
    return family == LP_LUA_JIT;
}

/* Whether it compiles to machine code. Such code runs no debug hook, and keeps its position outside
 * the lua_State. */
LP_INLINE bool lp_lua_has_compiler(enum lp_lua_family family) {
    return family == LP_LUA_JIT;
}

/* Whether one debug hook serves all coroutines. */
LP_INLINE bool lp_lua_shares_debug_hook(enum lp_lua_family family) {
    return family == LP_LUA_JIT;
}

/* Whether the debug hook is called when a C function returns. */
LP_INLINE bool lp_lua_hooks_c_returns(enum lp_lua_family family) {
    return family != LP_LUA_JIT;
}

/* Whether a tail call has an event of its own for the debug hook. Elsewhere it is a plain call, and
 * in Lua 5.1 that event's number stands for a return. */
LP_INLINE bool lp_lua_hooks_tail_calls_apart(enum lp_lua_family family) {
    return family != LP_LUA_51 && family != LP_LUA_JIT;
}

/* Whether debug.gethook returns a mask and a count even when there is no hook. */
LP_INLINE bool lp_lua_describes_missing_hook(enum lp_lua_family family) {
    return !lp_lua_traits[family].gethook_gives_only_nil;
}

#endif
