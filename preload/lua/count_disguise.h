/* count_disguise.h: makes debug.gethook say that there is no hook where there is only ours.
 *
 * Of a hook that was set from C, it returns the string "external hook". Programs pass its results
 * on to debug.sethook, which refuses that. So they are replaced as the function returns.
 *
 * These call Lua's API on the running state: only within a hook or a C function, and outside a
 * write.
 */
#ifndef LP_PRELOAD_LUA_COUNT_DISGUISE_H
#define LP_PRELOAD_LUA_COUNT_DISGUISE_H

#include "preload/lua/runtime.h"

#define LP_HOOK_RESULTS 3 /* the hook, its mask and its count */

/* Whether the Lua has the functions for it. Its debug library needs most of them too. */
bool lp_can_disguise(const struct lp_runtime *runtime);

/* In PUC Lua's hook on a return: whether a C function returns what looks like such results. */
bool lp_disguise_may_be_results(uint64_t tagged_state, void *record);

/* If the top of the stack describes a hook from C, the tagged state that has it; else 0. */
uint64_t lp_disguise_subject(uint64_t tagged_state);

/* Replaces that description by the one for no hook. */
void lp_disguise_results(uint64_t tagged_state);

/* Where LuaJIT's debug.gethook keeps the address of its code, or 0. It is also 0 if this thread has
 * looked in this Lua since code was last loaded. */
uint64_t lp_disguise_find_jit_gethook(uint64_t tagged_state);

#endif
