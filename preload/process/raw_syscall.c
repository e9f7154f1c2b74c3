/* raw_syscall.c: the wrapper of syscall(), through which runtimes and libuv wait on futexes. */
#include <errno.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "preload/loader/real.h"
#include "preload/process/confine.h"
#include "preload/process/limits.h"
#include "preload/waits/targets.h"
#include "preload/waits/wait.h"

#define FUTEX_LOCK_PI_2 13 /* newer than some kernel headers */

/* Variadic in the C library; the supported ABIs pass its arguments alike. */
LP_EXPORT long syscall(long number, long a, long b, long c, long d, long e, long f);

static bool futex_waits(long operation) {
    operation &= FUTEX_CMD_MASK;
    return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ||
           operation == FUTEX_WAIT_REQUEUE_PI || operation == FUTEX_LOCK_PI ||
           operation == FUTEX_LOCK_PI_2;
}

/* Out of line, so that syscall itself can tail-call: clone and vfork return on another stack. */
static LP_NOINLINE enum lp_call classify(long number, long a, long b, long c) {
    uint64_t subject;
    if (number == SYS_close || number == SYS_dup3 || number == SYS_connect)
        lp_target_changes((int)(number == SYS_dup3 ? b : a));
    if (number == SYS_close_range) lp_target_changes(-1);
    if (number == SYS_seccomp && (int)a == SECCOMP_SET_MODE_STRICT && !(int)b)
        lp_confine_before_filter(0);
    if (number == SYS_seccomp && (int)a == SECCOMP_SET_MODE_FILTER && c)
        lp_confine_before_filter((uint64_t)c);
    enum lp_call call = lp_call_of_syscall(number, (uint64_t[]){0, 0, 0}, &subject);
    return call == LP_CALL_vfork || (call == LP_CALL_futex && !futex_waits((int)b)) ? LP_CALL_NONE
                                                                                    : call;
}

static LP_NOINLINE long waiting_syscall(long number, long a, long b, long c, long d, long e,
                                        long f) {
    uint64_t subject;
    enum lp_call call =
        lp_call_of_syscall(number, (uint64_t[]){(uint64_t)a, (uint64_t)b, (uint64_t)c}, &subject);
    uint64_t begin = lp_wait_begin(call, subject);
    long result = LP_REAL(syscall)(number, a, b, c, d, e, f);
    if (result < 0 && errno != EINTR && lp_calls[call].subject == LP_SUBJECT_POLL) subject = 0;
    lp_wait_end(call, subject, begin);
    return result;
}

long syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (lp_limits_concern(number)) return lp_limits_syscall(number, a, b, c, d);
    if (classify(number, a, b, c)) return waiting_syscall(number, a, b, c, d, e, f);
    return LP_REAL(syscall)(number, a, b, c, d, e, f);
}
