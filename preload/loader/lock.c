#include "preload/loader/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "preload/core/libc.h"
#include "preload/core/sandbox.h"
#include "preload/core/session.h"

#define WALK_PATIENCE 2000 /* naps */
#define FORK_PATIENCE 20000
#define SPINS_A_NAP 100000

static _Atomic int forks, walks;

/* Set when a walk has waited too long for a fork, which may itself be waiting for the walking
 * thread in one of the program's fork handlers. */
static _Atomic bool is_fork_overdue;

static _Atomic bool is_futex_forbidden;

void lp_nap_forbid_futex(void) {
    is_futex_forbidden = true;
}

/* It sleeps on a futex, which few seccomp filters refuse. Where it may not, it spins instead. */
void lp_nap(void) {
    for (volatile int spins = 0; is_futex_forbidden || lp_sandbox_is_hushed(); spins++)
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

/* musl holds no lock during a visit, and its list only grows. So we take a lock of our own, and
 * stop at the objects that were there then. The lock holds a thread pointer, and lies where even a
 * fork that runs no handler of ours clears it. */
static unsigned listed;

struct musl_walk {
    lp_object_visitor *visit;
    void *data;
    unsigned visited;
};

static int count_object(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)info, (void)size, (void)unused;
    listed++;
    return 0;
}

static int visit_as_in_glibc(struct dl_phdr_info *info, size_t size, void *data) {
    struct musl_walk *walk = data;
    if (walk->visited == listed) return 1;
    if (!info->dlpi_name[0]) info->dlpi_name = "vdso";
    if (!walk->visited++) info->dlpi_name = "";
    info->dlpi_adds = listed;
    return walk->visit(info, size, walk->data);
}

static void walk_in_musl(struct musl_walk walk) {
    uint64_t self = lp_thread_pointer();
    _Atomic uint64_t *walker = &lp_session.process->walker;
    bool is_nested = *walker == self;
    if (!is_nested) {
        while (!atomic_compare_exchange_strong(walker, &(uint64_t){0}, self)) lp_nap();
        listed = 0;
        dl_iterate_phdr(count_object, NULL);
    }
    dl_iterate_phdr(visit_as_in_glibc, &walk);
    if (!is_nested) *walker = 0;
}

void lp_loader_walk(lp_object_visitor *visit, void *data) {
    if (lp_libc_is_musl())
        walk_in_musl((struct musl_walk){visit, data});
    else
        dl_iterate_phdr(visit, data);
}

static void before_fork(void) {
    is_fork_overdue = false;
    forks++;
    for (int naps = 0; walks > 0 && naps < FORK_PATIENCE; naps++) {
        lp_nap();
        /* After a fork past our handlers, the count may be of the parent's threads. */
        if (naps + 1 == FORK_PATIENCE && lp_libc_is_musl() && !lp_session.process->walker)
            walks = 0;
    }
}

static void after_fork_in_parent(void) {
    forks--;
}

static void after_fork_in_child(void) {
    forks = walks = 0;
    lp_session.process->walker = 0;
}

void lp_loader_watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
