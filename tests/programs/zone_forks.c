/* zone_forks.c: zones, and a signal handler that forks. Each child makes a call that luaprof wraps,
 * and returns to the zone that was interrupted. */
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <luaprof.h>

#define CHILDREN 100

static volatile sig_atomic_t is_child, children, failures;

static void set_timer(void) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
}

static void on_timer(int status) {
    pid_t child = fork();
    if (!child) {
        is_child = write(STDOUT_FILENO, "", 0) <= 0;
        return;
    }
    failures += waitpid(child, &status, 0) != child || status;
    if (++children < CHILDREN) set_timer();
}

int main(void) {
    signal(SIGALRM, on_timer);
    set_timer();
    while (children < CHILDREN && !is_child) {
        luaprof_zone("some zone");
    }
    if (!is_child) printf("%d of %d children failed\n", failures, children);
}
