/* host.c: runs a script on the shared liblua5.4, so that luaprof interposes instead of patching.
 * With THREADS in the environment, so many threads each run it in a state of their own. */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_THREADS 4096

static void *run(void *words) {
    char **arguments = words;
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    const char *init = getenv("LUA_INIT");
    int failed = (init && luaL_dostring(lua, init)) || luaL_loadfile(lua, arguments[0]), count = 0;
    while (!failed && arguments[count + 1]) lua_pushstring(lua, arguments[++count]);
    if (failed || lua_pcall(lua, count, 0, 0)) {
        fprintf(stderr, "%s\n", lua_tostring(lua, -1));
        exit(1);
    }
    lua_close(lua);
    return NULL;
}

int main(int count, char **arguments) {
    static pthread_t threads[MOST_THREADS];
    const char *wanted = getenv("THREADS");
    long others = wanted ? strtol(wanted, NULL, 10) - 1 : 0;
    if (count < 2 || others >= MOST_THREADS) {
        fputs("usage: [THREADS=N] host SCRIPT [ARG...]\n", stderr);
        return 2;
    }
    for (long i = 0; i < others; i++)
        if (pthread_create(&threads[i], NULL, run, arguments + 1)) return 1;
    run(arguments + 1);
    for (long i = 0; i < others; i++) pthread_join(threads[i], NULL);
    return 0;
}
