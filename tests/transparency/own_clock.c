/* A program that replaces the clock, as libfaketime does, is the only one to call it. */
#include "common.h"

static int calls;

int clock_gettime(clockid_t clock, struct timespec *now) {
    (void)clock;
    *now = (struct timespec){++calls, 0};
    return 0;
}

int main(void) {
    lua_State *co = new_coroutine(new_lua(), "while true do coroutine.yield() end");
    for (int i = 0; i < 100; i++) CHECK(counted_resume(co, 0) == LUA_YIELD);
    usleep(1000);
    printf("%d calls\n", calls);
    return 0;
}
