/* In a new pid namespace ids mean other processes. The first one there is still init, and its
 * threads and the programs that it executes are still recorded. */
#include "common.h"
#include <sched.h>

static void *work(void *unused) {
    busy_lua(10);
    poll(NULL, 0, 2);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (argc == 1) {
        if (unshare(CLONE_NEWPID) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0)
            return EXIT_SKIP;
        pid_t child = fork();
        work(NULL);
        if (child) return reap(child);
    }
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
    printf("pid %d, parent %d\n", getpid(), getppid());
    fflush(stdout);
    if (argc == 1) execl(argv[0], argv[0], "again", (char *)NULL);
    return 0;
}
