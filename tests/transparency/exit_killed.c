/* SIGKILL arrives while another thread is recording events: the launcher must
 * cope with a half-written event and report death by that signal. */
#include "common.h"

static void *switch_forever(void *unused) {
    run_lua(new_lua(),
            "local step = coroutine.wrap(function() while true do coroutine.yield() end end)\n"
            "while true do step() end");
    return unused;
}

int main(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, switch_forever, NULL) == 0);
    busy_lua(40);
    puts("dying");
    fflush(stdout);
    kill(getpid(), SIGKILL);
    return 0;
}
