/* raw_syscall.c: the wrapper of syscall(), through which runtimes and libuv wait on futexes. */
#include <errno.h>
#include <linux/futex.h>

#include "preload/core/libc.h"
#include "preload/loader/real.h"
#include "preload/process/confine.h"
#include "preload/process/limits.h"
#include "preload/waits/targets.h"
#include "preload/waits/wait.h"
#include "src/wire/kernel.h"

#define FUTEX_LOCK_PI_2 13 /* newer than some kernel headers */

/* Variadic in the C library; the supported ABIs pass its arguments alike. */
LP_EXPORT long syscall(long number, long a, long b, long c, long d, long e, long f);

static inline __typeof__(&syscall) real_syscall(void) {
    return LP_REAL(syscall);
}

/* The search would take too much stack on top of a call's seven arguments. */
__attribute__((constructor)) static void find_early(void) {
    if (lp_libc_is_loaded()) real_syscall();
}

static bool futex_waits(long operation) {
    operation &= FUTEX_CMD_MASK;
    return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ||
           operation == FUTEX_WAIT_REQUEUE_PI || operation == FUTEX_LOCK_PI ||
           operation == FUTEX_LOCK_PI_2;
}

static inline bool changes_descriptor(long number) {
#ifdef SYS_dup2
    if (number == SYS_dup2) return true;
#endif
    return number == SYS_close || number == SYS_close_range || number == SYS_dup3 ||
           number == SYS_bind || number == SYS_listen;
}

/* None of those takes more than three arguments. The two that copy a descriptor change their
 * second.
 */
static LP_NOINLINE long changing_syscall(long number, long a, long b, long c) {
    bool changes_first = number == SYS_close || number == SYS_bind || number == SYS_listen;
    int fd = number == SYS_close_range ? -1 : (int)(changes_first ? a : b);
    lp_target_changes(fd);
    long result = real_syscall()(number, a, b, c, 0, 0, 0);
    lp_target_changes(fd);
    return result;
}

struct raw_wait {
    enum lp_call call;
    uint64_t subject;
};

/* The functions from here on are out of line for two reasons. syscall must end in a tail call,
 * because clone and vfork return on another stack. And the many arguments should be off the stack
 * while a wait is recorded. */
static LP_NOINLINE struct raw_wait wait_of(long number, long a, long b, long c) {
    uint64_t subject;
    enum lp_call call =
        lp_call_of_syscall(number, (uint64_t[]){(uint64_t)a, (uint64_t)b, (uint64_t)c}, &subject);
    bool is_wait = call != LP_CALL_vfork && (call != LP_CALL_futex || futex_waits((int)b));
    return (struct raw_wait){is_wait ? call : LP_CALL_NONE, subject};
}

static LP_NOINLINE long record_wait(struct raw_wait wait, uint64_t begin, long result) {
    lp_wait_end(wait.call, wait.subject, begin);
    return result;
}

static LP_NOINLINE long end_wait(struct raw_wait wait, uint64_t begin, long result, int fd) {
    bool is_poll = lp_calls[wait.call].subject == LP_SUBJECT_POLL;
    if (wait.call == LP_CALL_connect) lp_target_changes(fd);
    if (is_poll && result < 0 && errno != EINTR) wait.subject = 0;
    return record_wait(wait, begin, result);
}

static LP_NOINLINE long waiting_syscall(long number, long a, long b, long c, long d, long e,
                                        long f) {
    struct raw_wait wait = wait_of(number, a, b, c);
    uint64_t begin = lp_wait_begin(wait.call, wait.subject);
    return end_wait(wait, begin, real_syscall()(number, a, b, c, d, e, f), (int)a);
}

long syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (lp_limits_concern(number)) return lp_limits_syscall(number, a, b, c, d);
    if (changes_descriptor(number)) return changing_syscall(number, a, b, c);
    if (number == SYS_prctl) lp_confine_before_prctl((int)a, b, c, __builtin_return_address(0));
    if (number == SYS_seccomp) lp_confine_before_seccomp((unsigned)a, (unsigned)b, c);
    if (wait_of(number, a, b, c).call) return waiting_syscall(number, a, b, c, d, e, f);
    return real_syscall()(number, a, b, c, d, e, f);
}
