/* scripts.h: tells the launcher which code a state loads, since a state is named after its first.
 */
#ifndef LP_PRELOAD_LUA_SCRIPTS_H
#define LP_PRELOAD_LUA_SCRIPTS_H

#include "preload/lua/runtime.h"

/* After lua_load has succeeded with this chunk name, which may be NULL. Preserves errno. */
void lp_script_loaded(uint64_t tagged_state, const char *chunk_name);

/* After a state has been closed, since the next may take its address. */
void lp_scripts_forget_state(void);

#endif
