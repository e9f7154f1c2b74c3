/* cpu_clock.c: the baseline. It times coroutines the obvious way, by reading the thread's CPU
 * clock on the way into each resume and on the way out, and takes no stack.
 *
 * It replaces coroutine.resume, because a static Lua's lua_resume cannot be interposed.
 */
#include <lua.h>
#include <stdint.h>
#include <time.h>

int cpu_clock_install(lua_State *lua);

static lua_CFunction real_resume;
static volatile uint64_t total_ns;

static uint64_t cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static int timed_resume(lua_State *lua) {
    uint64_t start = cpu_ns();
    int results = real_resume(lua);
    total_ns += cpu_ns() - start;
    return results;
}

int cpu_clock_install(lua_State *lua) {
    lua_getglobal(lua, "coroutine");
    lua_getfield(lua, -1, "resume");
    real_resume = lua_tocfunction(lua, -1);
    lua_pushcfunction(lua, timed_resume);
    lua_setfield(lua, -3, "resume");
    return 0;
}
