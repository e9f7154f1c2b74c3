/* route.h: how a Lua's resumes reach the library. The library follows this rule, and
 * `luaprof doctor` foretells with it. */
#ifndef LP_LUA_ROUTE_H
#define LP_LUA_ROUTE_H

#include "src/lua/family.h"
#include "src/wire/records.h"

/* `is_interposed` says that the Lua's own calls of lua_resume go through the dynamic linker, and so
 * to the library's export. `patch_obstacle` is why its code cannot be patched, or NULL. */
static inline enum lp_route lp_lua_route(enum lp_lua_family family, bool is_interposed,
                                         const char *patch_obstacle) {
    if (is_interposed && !lp_lua_traits[family].resumes_in_assembly) return LP_ROUTE_INTERPOSED;
    return patch_obstacle ? LP_ROUTE_NONE : LP_ROUTE_PATCHED;
}

#endif
