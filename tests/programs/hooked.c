/* hooked.c: a module that is one function, which tells whether its caller has a hook of any kind.
 */
#include <lua.h>

static int hooked(lua_State *L) {
    lua_pushboolean(L, lua_gethook(L) != NULL);
    return 1;
}

int luaopen_hooked(lua_State *L);
int luaopen_hooked(lua_State *L) {
    lua_pushcfunction(L, hooked);
    return 1;
}
