/* names.h: Lua functions have no names of their own. These find the ones that the program uses.
 * `memory` is checked, never NULL. Each leaves `out` empty when it finds none. */
#ifndef LP_LUA_NAMES_H
#define LP_LUA_NAMES_H

#include "src/lua/walk.h"

/* The variable, field or method through which `caller` called `callee`. */
void lp_lua_call_site_name(const struct lp_lua_layout *layout, struct lp_memory *memory,
                           struct lp_lua_frame callee, struct lp_lua_frame caller, char *out,
                           size_t size);

/* Where package.loaded holds a C function, such as "string.find". */
void lp_lua_module_name(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        uint64_t state, uint64_t function, char *out, size_t size);

#endif
