/* A function for any Lua, which raises an error within a zone. */
#include <luaprof.h>

#include "lua/any_lua.h"

int fail_in_zone(lua_State *L) {
    luaprof_zone("c");
    lua_pushnil(L);
    return lua_error(L);
}
