/* A signal handler that leaves by longjmp abandons whatever it interrupted: a wrapper, a resume or
 * the writing of an event. Later calls must work, and be recorded again. */
#include "common.h"
#include <setjmp.h>

#define JUMPS 200

static sigjmp_buf escape;

static void leave(int signo) {
    siglongjmp(escape, signo);
}

/* The coroutine has already run, so it allocates nothing and holds no lock when it is left. */
static void run_until_signal(lua_State *co, int timeout_ms) {
    if (sigsetjmp(escape, 1)) return;
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 100}}, NULL) == 0);
    for (;;) {
        CHECK(resume(co, 0) == LUA_YIELD);
        if (timeout_ms) poll(NULL, 0, timeout_ms);
    }
}

int main(void) {
    on_signal(SIGALRM, leave);
    for (int i = 0; i < JUMPS; i++) {
        lua_State *co = new_coroutine(new_lua(), "if jit then jit.off() end\n"
                                                 "while true do coroutine.yield() end");
        CHECK(resume(co, 0) == LUA_YIELD && resume(co, 0) == LUA_YIELD);
        run_until_signal(co, i % 4 == 0 ? 1000 : 0);
    }
    run_lua(new_lua(), "local function afterwards() while true do coroutine.yield() end end\n"
                       "local step = coroutine.wrap(afterwards)\n"
                       "for _ = 1, 3000 do step() end print('done')");
    return 0;
}
