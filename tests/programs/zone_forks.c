/* zone_forks.c: zones, and a signal handler that forks. Each child makes many calls that luaprof
 * wraps, and returns to the zone that was interrupted. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <luaprof.h>

#define CHILDREN 100
#define CALLS 1100

static volatile sig_atomic_t is_child, children, failures;
static timer_t timer;

static void set_timer(void) {
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 100000}, NULL);
}

static void on_timer(int status) {
    pid_t child = fork();
    if (!child) {
        for (int i = 0; i < CALLS; i++) is_child = write(STDOUT_FILENO, "", 0) <= 0;
        return;
    }
    failures += waitpid(child, &status, 0) != child || status;
    if (++children < CHILDREN) set_timer();
}

int main(void) {
    signal(SIGALRM, on_timer);
    if (timer_create(CLOCK_MONOTONIC, NULL, &timer)) return 1;
    set_timer();
    while (children < CHILDREN && !is_child) {
        luaprof_zone("some zone");
    }
    if (!is_child) printf("%d of %d children failed\n", failures, children);
}
