/* A daemonised child must keep running after its parent has gone, even when
 * nobody drains its events any more. Read stdout until end of file. */
#include "common.h"

int main(void) {
    int parent_alive[2];
    char byte;
    CHECK(pipe(parent_alive) == 0);
    busy_lua(10);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0) return 0;

    close(parent_alive[1]);
    CHECK(setsid() > 0);
    CHECK(read(parent_alive[0], &byte, 1) == 0);
    run_lua(new_lua(),
            "local step = coroutine.wrap(function() while true do coroutine.yield() end end)\n"
            "for _ = 1, 1e6 do step() end");
    puts("daemon finished");
    return 0;
}
