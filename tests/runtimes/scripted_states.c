/* scripted_states.c: runs each script in a state of its own, one after another. A script
 * defines `work`. Prints each state's CPU time in nanoseconds, and its heap in bytes. */
#include <time.h>

#include "any_lua.h"

/* skynet is known by this export. */
void skynet_context_new(void);
void skynet_context_new(void) {
}

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv) {
    lua_State *states[8];
    double spent[8] = {0};
    CHECK(argc <= 8);
    for (int i = 1; i < argc; i++) {
        states[i] = new_lua();
        CHECK(luaL_dofile(states[i], argv[i]) == 0);
    }
    puts("ok");
    fflush(stdout);
    getchar();
    for (int i = 1; i < argc; i++) {
        double before = cpu_ns();
        lua_getglobal(states[i], "work");
        CHECK(lua_pcall(states[i], 0, 0, 0) == 0);
        spent[i] = cpu_ns() - before;
    }
    printf("ok");
    for (int i = 1; i < argc; i++)
        printf(" %.0f %d", spent[i], 1024 * lua_gc(states[i], LUA_GCCOUNT, 0));
    puts("");
    fflush(stdout);
    getchar();
    return 0;
}
