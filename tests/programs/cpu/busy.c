/* A module, for `require` or for the FFI, whose time is split between functions in a known way. */
#include <lauxlib.h>
#include <lua.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile unsigned sink;
static double spent[3];

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static APART void light(void) {
    for (unsigned i = 0; i < 160000; i++) sink = sink * 3 + i;
}

static APART void heavy(void) {
    for (unsigned i = 0; i < 480000; i++) sink = sink * 5 + i;
}

static APART void in_kernel(void) {
    static char bytes[131072];
#if defined __GLIBC__ && __GLIBC_MINOR__ >= 41 /* its getrandom avoids the kernel */
    sink += (unsigned)syscall(SYS_getrandom, bytes, sizeof bytes, 0);
#else
    sink += (unsigned)getrandom(bytes, sizeof bytes, 0);
#endif
}

void busy_round(void) {
    static void (*const volatile parts[])(void) = {light, heavy, in_kernel};
    for (int i = 0; i < 3; i++) {
        double start = cpu_seconds();
        parts[i]();
        spent[i] += cpu_seconds() - start;
    }
}

void busy_report(void) {
    printf("light %f\nheavy %f\nkernel %f\n", spent[0], spent[1], spent[2]);
}

/* With a frame as large as one that holds a luaL_Buffer. */
static int call_round(lua_State *state) {
    volatile char buffer[8192];
    buffer[0] = 0;
    busy_round();
    (void)state;
    return buffer[0];
}

static int call_report(lua_State *state) {
    (void)state;
    busy_report();
    return 0;
}

int luaopen_busy(lua_State *state) {
    lua_newtable(state);
    lua_pushcfunction(state, call_round);
    lua_setfield(state, -2, "round");
    lua_pushcfunction(state, call_report);
    lua_setfield(state, -2, "report");
    return 1;
}
