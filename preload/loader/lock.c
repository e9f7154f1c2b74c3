#include "preload/loader/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "preload/core/sandbox.h"

#define WALK_PATIENCE 2000 /* naps */
#define FORK_PATIENCE 20000
#define SPINS_A_NAP 100000

static _Atomic int forks, walks;

/* Set when a walk has waited too long for a fork, which may itself be waiting for the walking
 * thread in one of the program's fork handlers. */
static _Atomic bool is_fork_overdue;

/* It sleeps on a futex, because no seccomp filter refuses that to a program with threads. While we
 * are hushed, it spins instead. */
void lp_nap(void) {
    for (volatile int spins = 0; lp_sandbox_is_hushed(); spins++)
        if (spins == SPINS_A_NAP) return;
    int saved = errno, word = 0;
    lp_syscall(SYS_futex, (long)&word, FUTEX_WAIT_PRIVATE, 0, (long)&(struct timespec){0, 50000});
    errno = saved;
}

/* A walk waits for a fork to finish. Threads may walk at every call into Lua, so the fork would
 * otherwise never get its turn. */
void lp_loader_walk_begin(void) {
    walks++;
    for (int naps = 0; forks > 0 && !is_fork_overdue; naps++) {
        if (naps >= WALK_PATIENCE) is_fork_overdue = true;
        walks--;
        lp_nap();
        walks++;
    }
}

void lp_loader_walk_end(void) {
    walks--;
}

static void before_fork(void) {
    is_fork_overdue = false;
    forks++;
    for (int naps = 0; walks > 0 && naps < FORK_PATIENCE; naps++) lp_nap();
}

static void after_fork_in_parent(void) {
    forks--;
}

static void after_fork_in_child(void) {
    forks = walks = 0;
}

void lp_loader_watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
