/* A Lua module whose time is split between three functions of C, to compare profilers on. */
#include <lauxlib.h>
#include <lua.h>

#define APART __attribute__((noinline))

int luaopen_natives(lua_State *state);

static volatile unsigned sink;

static APART void small_part(void) {
    for (unsigned i = 0; i < 10000; i++) sink = sink * 3 + i;
}

static APART void medium_part(void) {
    for (unsigned i = 0; i < 30000; i++) sink = sink * 5 + i;
}

static APART void large_part(void) {
    for (unsigned i = 0; i < 60000; i++) sink = sink * 9 + i;
}

static int work(lua_State *state) {
    (void)state;
    small_part();
    medium_part();
    large_part();
    return 0;
}

int luaopen_natives(lua_State *state) {
    lua_pushcfunction(state, work);
    return 1;
}
