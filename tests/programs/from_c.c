/* from_c.c: a Lua module that drives coroutines through the C API, forks and sleeps. */
#include <lauxlib.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static void *resume_once(void *coroutine) {
    int results = 0, status = lua_resume(coroutine, NULL, 0, &results);
    if (status <= LUA_YIELD) lua_pop((lua_State *)coroutine, results);
    return status <= LUA_YIELD ? coroutine : NULL;
}

static int resume(lua_State *L) {
    lua_pushboolean(L, resume_once(lua_tothread(L, 1)) != NULL);
    return 1;
}

static int resume_on_new_thread(lua_State *L) {
    pthread_t thread;
    void *result = NULL;
    if (pthread_create(&thread, NULL, resume_once, lua_tothread(L, 1)) == 0)
        pthread_join(thread, &result);
    lua_pushboolean(L, result != NULL);
    return 1;
}

static int reset(lua_State *L) {
    lua_pushboolean(L, lua_resetthread(lua_tothread(L, 1)) == LUA_OK);
    return 1;
}

/* recycle(coroutine, body): gives a coroutine that has ended a new body, as pools do. */
static int recycle(lua_State *L) {
    lua_State *coroutine = lua_tothread(L, 1);
    lua_resetthread(coroutine);
    lua_settop(coroutine, 0);
    lua_xmove(L, coroutine, 1);
    return 0;
}

static int yield_again(lua_State *L, int status, lua_KContext left) {
    (void)status;
    return left ? lua_yieldk(L, 0, left - 1, yield_again) : 0;
}

static int yield_times(lua_State *L) {
    return yield_again(L, LUA_OK, luaL_checkinteger(L, 1));
}

static int fork_process(lua_State *L) {
    lua_pushinteger(L, fork());
    return 1;
}

static int wait_for_child(lua_State *L) {
    int status = -1;
    wait(&status);
    lua_pushboolean(L, status == 0);
    return 1;
}

static int sleep_ms(lua_State *L) {
    usleep(1000 * luaL_checkinteger(L, 1));
    return 0;
}

int luaopen_from_c(lua_State *L) {
    static const luaL_Reg functions[] = {{"resume", resume},
                                         {"resume_on_new_thread", resume_on_new_thread},
                                         {"reset", reset},
                                         {"recycle", recycle},
                                         {"yield_times", yield_times},
                                         {"fork", fork_process},
                                         {"wait", wait_for_child},
                                         {"sleep", sleep_ms},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
