#include "preload/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/dynamic.h"
#include "preload/probe.h"
#include "preload/writer.h"

#ifdef __x86_64__
#define THIS_ARCH AUDIT_ARCH_X86_64
#else
#define THIS_ARCH AUDIT_ARCH_AARCH64
#endif

/* Takes our library out of LD_PRELOAD, in place, so that programs started from now on load
 * without it rather than with an error. */
static void leave_environment(const char *library) {
    char *list = getenv("LD_PRELOAD"), *at = list ? strstr(list, library) : NULL;
    if (!at) return;
    const char *rest = at + strlen(library);
    if (*rest) rest++;
    memmove(at, rest, strlen(rest) + 1);
    lp_write_notice(LP_NOTICE_UNREADABLE);
}

static int after_restriction(int result) {
    int saved = errno;
    const struct link_map *self = lp_dynamic_self();
    if (result == 0 && self &&
        lp_syscall(SYS_faccessat, AT_FDCWD, (long)self->l_name, R_OK, 0) != 0)
        leave_environment(self->l_name);
    errno = saved;
    return result;
}

LP_EXPORT int chroot(const char *path) {
    return after_restriction(LP_REAL(chroot)(path));
}

LP_EXPORT int setuid(uid_t user) {
    return after_restriction(LP_REAL(setuid)(user));
}

LP_EXPORT int setreuid(uid_t real, uid_t effective) {
    return after_restriction(LP_REAL(setreuid)(real, effective));
}

LP_EXPORT int setresuid(uid_t real, uid_t effective, uid_t saved) {
    return after_restriction(LP_REAL(setresuid)(real, effective, saved));
}

static bool holds(struct sock_filter test, uint32_t value) {
    switch (BPF_OP(test.code)) {
    case BPF_JEQ: return value == test.k;
    case BPF_JGT: return value > test.k;
    case BPF_JGE: return value >= test.k;
    default: return value & test.k;
    }
}

/* Runs a filter on a system call's number. One that looks further, or computes, may be fatal. */
static bool is_harmless(uint64_t filter, long number) {
    struct lp_probe probe = lp_probe_new();
    uint64_t count = lp_peek(&probe.memory, filter + offsetof(struct sock_fprog, len), 2);
    uint64_t code = lp_peek(&probe.memory, filter + offsetof(struct sock_fprog, filter), 8);
    uint32_t value = 0;
    struct sock_filter step;
    for (uint64_t at = 0; at < count; at++) {
        if (!probe.memory.read(&probe.memory, code + at * sizeof step, &step, sizeof step)) break;
        uint32_t action = step.k & SECCOMP_RET_ACTION_FULL;
        if (step.code == (BPF_RET | BPF_K))
            return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
                   action == SECCOMP_RET_ERRNO;
        if (step.code == (BPF_LD | BPF_W | BPF_ABS) &&
            step.k <= offsetof(struct seccomp_data, arch))
            value = step.k ? THIS_ARCH : (uint32_t)number;
        else if (step.code == (BPF_JMP | BPF_JA))
            at += step.k;
        else if (BPF_CLASS(step.code) == BPF_JMP && BPF_SRC(step.code) == BPF_K)
            at += holds(step, value) ? step.jt : step.jf;
        else
            break;
    }
    return false;
}

static bool are_harmless(uint64_t filter, const long *numbers) {
    for (; *numbers >= 0; numbers++)
        if (!is_harmless(filter, *numbers)) return false;
    return true;
}

static void give_up(void) {
    lp_write_notice(LP_NOTICE_CONFINED);
    lp_session_stop();
}

void lp_confine_before_filter(uint64_t filter_address) {
    static const long to_record[] = {SYS_rt_sigprocmask,
                                     SYS_getrusage,
                                     SYS_getpeername,
                                     SYS_getsockname,
                                     SYS_readlinkat,
                                     SYS_gettid,
                                     SYS_getpid,
                                     SYS_prctl,
                                     SYS_clock_gettime,
                                     SYS_newfstatat,
                                     -1};
    static const long to_start[] = {SYS_shmat,    SYS_shmctl,    SYS_shmdt,
                                    SYS_madvise,  SYS_prlimit64, SYS_lseek,
                                    SYS_mprotect, SYS_faccessat, -1};
    int saved = errno;
    const struct link_map *self = lp_dynamic_self();
    bool records = are_harmless(filter_address, to_record);
    if (self && !(records && are_harmless(filter_address, to_start)))
        leave_environment(self->l_name);
    if (!records) give_up();
    errno = saved;
}

/* The header declares prctl as variadic; the supported ABIs pass its arguments alike. */
LP_EXPORT int lp_prctl(int option, unsigned long a, unsigned long b, unsigned long c,
                       unsigned long d) __asm__("prctl");

int lp_prctl(int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d) {
    /* Libraries pass no filter to ask whether filters work. */
    if (option == PR_SET_SECCOMP && (a == SECCOMP_MODE_STRICT || b))
        lp_confine_before_filter(a == SECCOMP_MODE_STRICT ? 0 : b);
    if (option == PR_SET_TSC && a == PR_TSC_SIGSEGV) give_up();
    return LP_REAL(prctl)(option, a, b, c, d);
}
