/* allocators.h: finds the allocators of Lua's states, and patches their entries.
 *
 * The state keeps its own allocator, so lua_getallocf and a host's accounting are as they were. An
 * allocator is patched before any state uses it, since no thread may be running its first
 * instructions. At an attachment the launcher names those in use, and makes the patches.
 */
#ifndef LP_PRELOAD_MEMORY_ALLOCATORS_H
#define LP_PRELOAD_MEMORY_ALLOCATORS_H

#include "preload/lua/runtime.h"

/* The handlers of lua_newstate, luaL_newstate and lua_setallocf. Their context is the runtime. */
lp_lua_call lp_on_new_state, lp_on_new_default_state, lp_on_set_allocator;

/* For an allocator that a running state is seen to have. Outside a write. */
void lp_allocators_check(uint64_t address);

/* Within an attachment's start, while patches are deferred. */
void lp_allocators_plan(void);

#endif
