/* held_from_c.c: holds 100,000 bytes in each way that only C can, in as many states as its argument
 * says. Then it waits for its input, in a coroutine that nothing refers to. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

#define BYTES 100000

static int nothing(lua_State *state) {
    return lua_gettop(state);
}

static lua_State *make_state(void) {
    lua_State *state = luaL_newstate();
    luaL_openlibs(state);
    lua_gc(state, LUA_GCSTOP, 0);
    lua_pushnil(state);
    lua_newuserdata(state, BYTES);
    lua_pushcclosure(state, nothing, 2);
    lua_setglobal(state, "callback");
    for (int i = 0; i < 100; i++) {
        lua_newuserdata(state, BYTES / 100);
        luaL_ref(state, LUA_REGISTRYINDEX);
    }
#if LUA_VERSION_NUM >= 504
    lua_newuserdatauv(state, 1, 3);
    lua_newuserdata(state, BYTES);
    lua_setiuservalue(state, -2, 3);
    lua_setglobal(state, "handle");
#endif
    return state;
}

int main(int count, char **arguments) {
    lua_State *state = make_state();
    for (int i = count > 1 ? atoi(arguments[1]) : 1; i > 1; i--) make_state();
    lua_State *thread = lua_newthread(state);
    lua_pop(state, 1);
    luaL_loadstring(thread,
                    "local own = ... print('ready') io.stdout:flush() io.read() return own");
    lua_newuserdata(thread, BYTES);
    return lua_pcall(thread, 1, 0, 0);
}
