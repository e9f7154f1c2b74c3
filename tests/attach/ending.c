/* ending.c: prints the id of a process that has begun to exit, and stays so until the input ends.
 * The first process of a pid namespace waits in its exit until all others there are reaped. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t idle_child(void) {
    pid_t child = fork();
    if (child) return child;
    for (;;) pause();
}

int main(void) {
    siginfo_t info;
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) return puts("ok without") < 0;
    pid_t first = idle_child(), second = idle_child();
    if (first < 0 || second < 0 || kill(first, SIGKILL) != 0) return 1;
    if (waitid(P_PID, (id_t)second, &info, WEXITED | WNOWAIT) != 0) return 1;
    printf("ok %d\n", first);
    if (fflush(stdout) != 0 || getchar() != EOF) return 1;
    while (wait(NULL) > 0) continue;
}
