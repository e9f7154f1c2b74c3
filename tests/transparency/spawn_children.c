/* vfork, posix_spawn and system must work and report true statuses, and the
 * profiler must own no child that the program's wait() could find. */
#include "common.h"
#include <spawn.h>

// NOLINTBEGIN(clang-analyzer-*fork): that is what the case is about
static pid_t vfork_and_exec(char *const argv[]) {
    pid_t child = vfork();
    if (child == 0) {
        poll(NULL, 0, 1); /* a wrapped call on the parent's memory */
        execv(argv[0], argv);
        _exit(127);
    }
    return child;
}
// NOLINTEND(clang-analyzer-*fork)

int main(void) {
    char *shell[] = {"/bin/sh", "-c", "i=0; while [ $i -lt 9000 ]; do i=$((i+1)); done; exit 4",
                     NULL};
    char *missing[] = {"/nonexistent/program", NULL};
    pid_t child;
    busy_lua(20);
    printf("vfork: %d\n", reap(vfork_and_exec(shell)));
    printf("vfork, exec fails: %d\n", reap(vfork_and_exec(missing)));
    CHECK(posix_spawn(&child, shell[0], NULL, NULL, shell, environ) == 0);
    printf("posix_spawn: %d\n", reap(child));
    int status = system(shell[2]);
    printf("system: %d\n", WEXITSTATUS(status));
    busy_lua(20);
    printf("no other child: %s\n",
           yes_no(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD));
    return 0;
}
