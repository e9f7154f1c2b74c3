/* zones.c: every call of luaprof.h, and a Lua coroutine whose zone moves between threads. Prints
 * the nanoseconds that it measured. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include <lauxlib.h>
#include <lua.h>
#include <luaprof.h>

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static long burn(long ns) {
    long start = now(CLOCK_THREAD_CPUTIME_ID);
    while (now(CLOCK_THREAD_CPUTIME_ID) - start < ns)
        for (volatile int i = 0; i < 10000; i++) continue;
    return now(CLOCK_THREAD_CPUTIME_ID) - start;
}

static long moving_ns;

static int second_half(lua_State *L, int status, lua_KContext context) {
    (void)L, (void)status, (void)context;
    moving_ns += burn(50000000);
    luaprof_end_zone();
    return 0;
}

static int first_half(lua_State *L) {
    luaprof_begin_zone("moving");
    moving_ns += burn(50000000);
    return lua_yieldk(L, 0, 0, second_half);
}

static void *resume(void *coroutine) {
    int results;
    luaprof_zone("thread");
    luaprof_name("mover");
    lua_resume(coroutine, NULL, 0, &results);
    burn(30000000);
    for (int i = 0; i < 500; i++) luaprof_count("shared", 1);
    return NULL;
}

int main(void) {
    lua_State *L = luaL_newstate(), *coroutine = lua_newthread(L);
    lua_pushcfunction(coroutine, first_half);
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, resume, coroutine);
        pthread_join(thread, NULL);
    }
    long start = now(CLOCK_MONOTONIC);
    luaprof_begin_zone("nap");
    usleep(100000);
    luaprof_end_zone();
    long nap_ns = now(CLOCK_MONOTONIC) - start;
    errno = EDOM;
    for (int i = 0; i < 5000; i++) {
        char name[32]; /* one address, and more names than a thread's cache holds */
        snprintf(name, sizeof name, "%0*d", 1 + i % 20, i);
        luaprof_zone("many");
        luaprof_zone(name);
    }
    luaprof_gauge("ratio", 0.25);
    luaprof_log("done");
    luaprof_log(NULL);
    printf("%ld %ld %d\n", moving_ns, nap_ns, luaprof_is_recording());
    return errno != EDOM;
}
