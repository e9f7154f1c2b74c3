/* lua_host.c: runs a script, with its arguments, on the shared Lua library. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

int main(int count, char **arguments) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    int status = luaL_loadfile(L, arguments[1]);
    for (int i = 2; i < count; i++) lua_pushstring(L, arguments[i]);
    if (status == LUA_OK) status = lua_pcall(L, count - 2, 0, 0);
    if (status != LUA_OK) fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    return status != LUA_OK;
}
