/* host.c: runs `SCRIPT [ARGUMENT...]` on the shared liblua, after the code in LUA_INIT. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static bool run(lua_State *lua, int count, char **words) {
    const char *init = getenv("LUA_INIT");
    if (init && luaL_dostring(lua, init)) return false;
    if (luaL_loadfile(lua, words[0]) != LUA_OK) return false;
    for (int i = 1; i < count; i++) lua_pushstring(lua, words[i]);
    return lua_pcall(lua, count - 1, 0, 0) == LUA_OK;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: host SCRIPT [ARGUMENT...]\n", stderr);
        return 2;
    }
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    bool succeeded = run(lua, argc - 1, argv + 1);
    if (!succeeded) fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    lua_close(lua);
    return !succeeded;
}
