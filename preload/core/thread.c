#include "preload/core/thread.h"

#include <pthread.h>
#include <sys/syscall.h>

#include "preload/core/aside.h"
#include "preload/core/home.h"
#include "preload/core/sandbox.h"
#include "preload/core/window.h"

#define INLINE_KEYS 32 /* glibc allocates for the values of later keys */

static pthread_key_t exit_key = INLINE_KEYS;
static void (*forget_last_recording)(void);

/* REFUSED is also what lp_aside gives when it cannot run a task. */
enum outcome { REFUSED, JOINED, NOT_WANTED };

static enum outcome claim_slot(void) {
    struct lp_identity identity = {.tid = (int32_t)lp_syscall(SYS_gettid, 0, 0, 0, 0)};
    if (identity.tid <= 0 || lp_syscall(SYS_getpid, 0, 0, 0, 0) <= 0) return REFUSED; /* a filter */
    if (!lp_session_identify(&identity)) return NOT_WANTED;
    struct lp_slot *slot = lp_window_claim_slot();
    if (!slot) return REFUSED;
    lp_self = (struct lp_own_thread){
        .image = LP_NO_IMAGE,
        .quick_image = LP_NO_IMAGE,
        .state = lp_self.session == lp_session.number ? lp_self.state : 0,
        .slot = slot,
        .session = lp_session.number,
        .switches_stacks = lp_self.session == lp_session.number && lp_self.switches_stacks,
        .joining = true};
    forget_last_recording();
    identity.cpu_ns = lp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    lp_self.clock_shift = lp_clock_shift(&lp_session.pool.header->beacon);
    identity.stamp = lp_now();
    slot->identity = identity;
    lp_home_find();
    lp_self.quick_floor = lp_session.counts ? UINT64_MAX : lp_self.home;
    LP_STORE(slot->state, lp_self.state);
    LP_STORE(slot->live, lp_identity_seal(&identity));
    if (exit_key < INLINE_KEYS) pthread_setspecific(exit_key, slot);
    lp_self.image = identity.image;
    if (lp_session.clock == LP_CLOCK_COUNTER) lp_self.quick_image = identity.image;
    return JOINED;
}

static uint64_t join(uint64_t a, uint64_t b, uint64_t c) {
    (void)a, (void)b, (void)c;
    return claim_slot();
}

/* A thread cannot join during a write. A signal handler may have forked, and the child will return
 * to that write, which needs `lp_self` as it was. */
LP_INLINE enum outcome try_to_join(void) {
    if (lp_self.joining || !lp_session_poll()) return NOT_WANTED;
    if (lp_sandbox_is_hushed() || (lp_self.writing && !lp_writer_is_abandoned(lp_stack_pointer())))
        return REFUSED;
    lp_self.joining = true;
    atomic_signal_fence(memory_order_seq_cst);
    enum outcome outcome = (enum outcome)lp_aside(0, 0, 0, join);
    atomic_signal_fence(memory_order_seq_cst);
    lp_self.joining = false;
    return outcome;
}

bool lp_thread_join(void) {
    enum outcome outcome = try_to_join();
    if (outcome == REFUSED) atomic_fetch_add(&lp_session.pool.header->unseen, 1);
    return outcome == JOINED;
}

bool lp_thread_join_without_loss(void) {
    return try_to_join() == JOINED;
}

void lp_thread_on_join(void (*forget)(void)) {
    forget_last_recording = forget;
}

void lp_thread_on_exit(void (*end)(void *)) {
    if (pthread_key_create(&exit_key, end) != 0) exit_key = INLINE_KEYS;
}

void lp_thread_notice(enum lp_notice notice) {
    if (!lp_thread_ready() || !lp_writer_begin()) return;
    lp_writer_notice(notice);
    lp_writer_end();
}
