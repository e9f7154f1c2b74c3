/* unloader.c: one thread runs coroutines in the linked Lua, while another loads and unloads a
 * second Lua.
 *
 *   unloader LIBRARY ROUNDS
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include <lauxlib.h>
#include <lualib.h>

static const char script[] = "local function task() coroutine.yield() end\n"
                             "local resume = coroutine.wrap(task) resume() resume()";

static atomic_bool is_done;

static void *load_and_unload(void *arguments) {
    char **argv = arguments;
    for (long rounds = strtol(argv[2], NULL, 10); rounds > 0; rounds--) {
        void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
        if (!library || dlclose(library)) exit(1);
    }
    is_done = true;
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t other;
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    /* A caller that does not import the function is looked up anew at each call. */
    __typeof__(lua_pcallk) *call = (__typeof__(call))dlsym(RTLD_DEFAULT, "lua_pcallk");
    if (argc != 3 || luaL_loadstring(L, script)) return 2;
    if (pthread_create(&other, NULL, load_and_unload, argv)) return 1;
    do {
        lua_pushvalue(L, -1);
        if (call(L, 0, 0, 0, 0, NULL)) return 1;
    } while (!is_done);
    pthread_join(other, NULL);
    return 0;
}
