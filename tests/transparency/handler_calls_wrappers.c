/* A signal handler may call read, write and poll while the interrupted code
 * is inside a wrapper, so recording an event must be re-entrant. */
#include "common.h"

static int fds[2];
static volatile sig_atomic_t handled, failures;

static void echo_byte(int signo) {
    int saved = errno;
    char byte = (char)signo;
    failures += write(fds[1], &byte, 1) != 1 ||
                poll(&(struct pollfd){fds[0], POLLIN, 0}, 1, 0) != 1 || read(fds[0], &byte, 1) != 1;
    handled++;
    errno = saved;
}

int main(void) {
    lua_State *L = new_lua();
    lua_State *co = new_coroutine(L, "while true do coroutine.yield() end");
    CHECK(pipe(fds) == 0);
    on_signal(SIGALRM, echo_byte);
    tick_every(ITIMER_REAL, 200);
    while (handled < 1000) {
        CHECK(counted_resume(co, 0) == LUA_YIELD);
        poll(NULL, 0, 0);
    }
    tick_every(ITIMER_REAL, 0);
    printf("failures: %d\n", (int)failures);
    return 0;
}
