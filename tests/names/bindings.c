/* bindings.c: an interpreter whose module `engine` holds closures of one C function, as binding
 * libraries make them. Each does what its first argument says. bind(NUMBER) makes another. */
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../runtimes/any_lua.h"

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int trampoline(lua_State *L) {
    const char *action = luaL_checkstring(L, 1);
    char byte;
    if (strcmp(action, "yield") == 0) return lua_yield(L, 0);
    if (strcmp(action, "call") == 0) lua_call(L, 0, 0);
    if (strcmp(action, "sleep") == 0) usleep(2000);
    if (strcmp(action, "read") == 0) CHECK(read(0, &byte, 1) >= 0);
    if (strcmp(action, "spin") == 0)
        for (double end = cpu_seconds() + luaL_checknumber(L, 2); cpu_seconds() < end;) {
        }
    return 0;
}

/* As in sol2, the first upvalue is the same in all. */
static int bind(lua_State *L) {
    lua_pushboolean(L, 1);
    lua_pushvalue(L, 1);
    lua_pushcclosure(L, trampoline, 2);
    return 1;
}

int main(int argc, char **argv) {
    lua_State *L = new_lua();
    CHECK(argc == 2);
    lua_register(L, "bind", bind);
    CHECK(!luaL_dostring(L, "engine = {} package.loaded.engine = engine "
                            "for i, name in ipairs {'log', 'draw', 'pathfind', 'version'} do "
                            "engine[name] = bind(i) end"));
    if (luaL_dofile(L, argv[1])) fail(__LINE__, lua_tostring(L, -1));
    lua_close(L);
    return 0;
}
