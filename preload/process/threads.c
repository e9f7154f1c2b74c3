#include "preload/process/threads.h"

#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "preload/core/aside.h"
#include "preload/core/bits.h"
#include "preload/core/thread.h"
#include "preload/loader/real.h"
#include "preload/lua/count.h"

#define PENDING_STARTS 256 /* threads created and not yet running */

static struct lp_usage read_usage(void) {
    struct rusage now = {0};
    lp_syscall(SYS_getrusage, RUSAGE_THREAD, (long)&now, 0, 0);
    return (struct lp_usage){lp_clock_ns(CLOCK_THREAD_CPUTIME_ID), (uint32_t)now.ru_nvcsw,
                             (uint32_t)now.ru_nivcsw};
}

static uint64_t record_exit(uint64_t a, uint64_t b, uint64_t c) {
    struct lp_long_exit exit = {read_usage()};
    char name[17] = "";
    (void)a, (void)b, (void)c;
    if (lp_syscall(SYS_getpid, 0, 0, 0, 0) != lp_session.process->pid) return 0; /* after vfork */
    lp_syscall(SYS_prctl, PR_GET_NAME, (long)name, 0, 0);
    return lp_write_long(lp_now(), LP_LONG_EXIT, &exit, sizeof exit, name);
}

/* The slot stays the thread's, because later destructors may still call wrappers. */
void lp_threads_record_exit(void) {
    int saved = errno;
    if (lp_session.counts && lp_thread_ready()) lp_count_exit();
    if (lp_thread_ready() && lp_writer_begin()) {
        lp_aside(0, 0, 0, record_exit);
        lp_writer_end();
    }
    errno = saved;
}

static void on_exit_key(void *unused) {
    (void)unused;
    lp_threads_record_exit();
}

void lp_threads_watch_exits(void) {
    lp_thread_on_exit(on_exit_key);
}

/* A new thread joins before it runs, so that even one that calls no wrapper has a birth. */
struct start {
    void *(*routine)(void *);
    void *argument;
};

static struct start starts[PENDING_STARTS];
static _Atomic uint64_t starts_taken[PENDING_STARTS / 64];

static void release_start(const struct start *start) {
    size_t index = (size_t)(start - starts);
    atomic_fetch_and(&starts_taken[index / 64], ~(UINT64_C(1) << index % 64));
}

static void *run_thread(void *pending) {
    struct start start = *(struct start *)pending;
    release_start(pending);
    if (!lp_thread_has_joined()) lp_thread_join_without_loss();
    return start.routine(start.argument);
}

LP_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                             void *(*routine)(void *), void *argument) {
    uint32_t number = lp_thread_ready() ? lp_claim_bit(starts_taken, PENDING_STARTS) : 0;
    struct start *start = number ? &starts[number - 1] : NULL;
    if (start) *start = (struct start){routine, argument};
    int error = LP_REAL(pthread_create)(thread, attributes, start ? run_thread : routine,
                                        start ? start : argument);
    if (error && start) release_start(start);
    return error;
}
