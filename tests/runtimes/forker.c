/* forker.c: forks 50 children, which each resume a coroutine once, while another thread keeps
 * calling into Lua, as does a handler of an earlier fork. A child that hangs makes it fail.
 *
 *   forker [LIBRARY]    loads that too
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <lauxlib.h>
#include <lualib.h>

#define PATIENCE 30 /* seconds */

/* A caller that does not import the function is looked up anew at each call. */
static __typeof__(lua_pcallk) *call;
static atomic_bool is_done;
static int calls_in_handler = 10000;

static lua_State *load(const char *script) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    if (luaL_loadstring(L, script)) exit(1);
    return L;
}

static int run(lua_State *L) {
    lua_pushvalue(L, -1);
    return call(L, 0, 0, 0, 0, NULL);
}

static void *keep_calling(void *L) {
    while (!is_done)
        if (run(L)) exit(1);
    return NULL;
}

static void before_fork(void) {
    if (!calls_in_handler) return;
    lua_State *L = load("");
    for (; calls_in_handler > 0; calls_in_handler--)
        if (run(L)) exit(1);
    lua_close(L);
}

/* A handler that is registered before luaprof's runs after it. */
static void watch_forks(void) {
    pthread_atfork(before_fork, NULL, NULL);
}
__attribute__((section(".preinit_array"), used)) static void (*const first)(void) = watch_forks;

int main(int argc, char **argv) {
    pthread_t other;
    lua_State *L = load("coroutine.wrap(function() end)()");
    call = (__typeof__(call))dlsym(RTLD_DEFAULT, "lua_pcallk");
    if (argc > 1 && !dlopen(argv[1], RTLD_NOW | RTLD_LOCAL)) return 2;
    if (pthread_create(&other, NULL, keep_calling, load(""))) return 1;
    int status = 0;
    if (fork() == 0) _exit(0); /* luaprof has given up on keeping its lock out of this child */
    wait(NULL);
    for (int i = 0; i < 50 && status == 0; i++) {
        if (fork() == 0) {
            alarm(PATIENCE);
            _exit(run(L));
        }
        if (wait(&status) < 0) return 1;
    }
    is_done = true;
    pthread_join(other, NULL);
    return status != 0;
}
