/* run_script.c: the least of interpreters, for a library of any Lua. */
#include <stdio.h>

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

int main(int argc, char **argv) {
    lua_State *L = luaL_newstate();
    if (argc < 2 || !L) return 2;
    luaL_openlibs(L);
    int failed = luaL_loadfile(L, argv[1]);
    for (int i = 2; !failed && i < argc; i++) lua_pushstring(L, argv[i]);
    if (!failed) failed = lua_pcall(L, argc - 2, 0, 0);
    if (failed) fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    return failed != 0;
}
