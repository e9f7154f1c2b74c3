#include "preload/core/thread.h"

#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "preload/core/aside.h"
#include "preload/process/confine.h"
#include "preload/lua/count.h"
#include "preload/core/window.h"
#include "preload/core/writer.h"

#define NO_IMAGE 1         /* no process has it, so a new thread is not ready */
#define INLINE_KEYS 32     /* glibc allocates for the values of later keys */
#define PENDING_STARTS 256 /* threads created and not yet running */

_Thread_local struct lp_own_thread lp_self = {.image = NO_IMAGE, .quick_image = NO_IMAGE};

static pthread_key_t exit_key = INLINE_KEYS;

uint32_t lp_claim_bit(_Atomic uint64_t *bits, uint32_t count) {
    for (uint32_t word = 0; word < count / 64; word++) {
        uint64_t taken = atomic_load_explicit(&bits[word], memory_order_relaxed);
        for (int tries = 0; ~taken && tries < 64; tries++) {
            uint64_t bit = ~taken & (taken + 1);
            taken = atomic_fetch_or(&bits[word], bit);
            if (!(taken & bit)) return word * 64 + (uint32_t)__builtin_ctzll(bit) + 1;
        }
    }
    return 0;
}

static struct lp_usage read_usage(void) {
    struct rusage now = {0};
    lp_syscall(SYS_getrusage, RUSAGE_THREAD, (long)&now, 0, 0);
    return (struct lp_usage){lp_clock_ns(CLOCK_THREAD_CPUTIME_ID), (uint32_t)now.ru_nvcsw,
                             (uint32_t)now.ru_nivcsw};
}

static bool claim_slot(void) {
    struct lp_identity identity = {0};
    if (!lp_session_identify(&identity)) return false;
    struct lp_slot *slot = lp_window_claim_slot();
    if (!slot) {
        atomic_fetch_add(&lp_session.pool.header->unseen, 1);
        return false;
    }
    lp_self =
        (struct lp_own_thread){.image = NO_IMAGE,
                               .quick_image = NO_IMAGE,
                               .state = lp_self.session == lp_session.number ? lp_self.state : 0,
                               .slot = slot,
                               .session = lp_session.number,
                               .joining = true};
    identity.tid = (int32_t)lp_syscall(SYS_gettid, 0, 0, 0, 0);
    identity.cpu_ns = lp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    lp_self.clock_shift = lp_clock_shift(&lp_session.pool.header->beacon);
    identity.stamp = lp_now();
    slot->identity = identity;
    LP_STORE(slot->state, lp_self.state);
    LP_STORE(slot->live, lp_identity_seal(&identity));
    if (exit_key < INLINE_KEYS) pthread_setspecific(exit_key, slot);
    lp_self.image = identity.image;
    if (lp_session.clock == LP_CLOCK_COUNTER) lp_self.quick_image = identity.image;
    return true;
}

static uint64_t join(uint64_t a, uint64_t b, uint64_t c) {
    (void)a, (void)b, (void)c;
    return claim_slot();
}

/* A signal handler may fork, and return in the child to a write that needs the thread as it was. */
bool lp_thread_join(void) {
    if (lp_self.joining || !lp_session_poll()) return false;
    if (lp_confine_is_hushed() ||
        (lp_self.writing && !lp_writer_is_abandoned(__builtin_frame_address(0)))) {
        atomic_fetch_add(&lp_session.pool.header->unseen, 1);
        return false;
    }
    lp_self.joining = true;
    atomic_signal_fence(memory_order_seq_cst);
    bool joined = lp_aside(0, 0, 0, join);
    atomic_signal_fence(memory_order_seq_cst);
    lp_self.joining = false;
    return joined;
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
void lp_thread_exit(void) {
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
    lp_thread_exit();
}

void lp_thread_watch_exits(void) {
    if (pthread_key_create(&exit_key, on_exit_key) != 0) exit_key = INLINE_KEYS;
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
    lp_thread_ready();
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
