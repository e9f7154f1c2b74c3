/* names.h: Lua functions have no names of their own. This finds the one that a call uses.
 * `memory` is checked, never NULL. */
#ifndef LP_LUA_NAMES_H
#define LP_LUA_NAMES_H

#include "src/lua/walk.h"

/* The variable, field or method through which `caller` called `callee`; or empty. */
void lp_lua_call_site_name(const struct lp_lua_layout *layout, struct lp_memory *memory,
                           struct lp_lua_frame callee, struct lp_lua_frame caller, char *out,
                           size_t size);

#endif
