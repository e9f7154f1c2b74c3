#include "preload/process/confine.h"

#include <errno.h>
#include <link.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "preload/core/aside.h"
#include "preload/core/probe.h"
#include "preload/core/sandbox.h"
#include "preload/core/thread.h"
#include "preload/core/window.h"
#include "preload/loader/patch.h"
#include "preload/loader/real.h"
#include "preload/process/filters.h"
#include "preload/process/reach.h"

#ifdef __x86_64__
#define THIS_ARCH AUDIT_ARCH_X86_64
#else
#define THIS_ARCH AUDIT_ARCH_AARCH64
#endif

#define MAX_STEPS (4 * BPF_MAXINSNS)
#define INLINE_REACH 48 /* bytes */
#define MAX_PATHS 32    /* waiting to be followed */

/* We run the filter on a system call's number. Where it tests anything else, such as an argument,
 * we follow both branches. */
struct branch {
    uint32_t at, value;
    bool known; /* the value */
};

struct run {
    uint32_t number;
    unsigned count;
    struct branch paths[MAX_PATHS];
};

static bool holds(struct sock_filter test, uint32_t value) {
    switch (BPF_OP(test.code)) {
    case BPF_JEQ: return value == test.k;
    case BPF_JGT: return value > test.k;
    case BPF_JGE: return value >= test.k;
    default: return value & test.k;
    }
}

static bool is_mild(struct sock_filter verdict) {
    uint32_t action = verdict.k & SECCOMP_RET_ACTION_FULL;
    return verdict.code == (BPF_RET | BPF_K) &&
           (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
            action == SECCOMP_RET_ERRNO);
}

/* Takes the last path one step on. Returns false if the call may be fatal. */
static bool advance(struct run *run, struct sock_filter step) {
    struct branch *path = &run->paths[run->count - 1];
    path->at++;
    if (BPF_CLASS(step.code) == BPF_RET) {
        run->count--;
        return is_mild(step);
    }
    if (BPF_CLASS(step.code) != BPF_JMP) {
        path->known = step.code == (BPF_LD | BPF_W | BPF_ABS) &&
                      step.k <= offsetof(struct seccomp_data, arch);
        path->value = step.k ? THIS_ARCH : run->number;
    } else if (BPF_OP(step.code) == BPF_JA) {
        path->at += step.k;
    } else if (path->known && BPF_SRC(step.code) == BPF_K) {
        path->at += holds(step, path->value) ? step.jt : step.jf;
    } else {
        if (run->count == MAX_PATHS) return false;
        run->paths[run->count++] = (struct branch){path->at + step.jt, path->value, path->known};
        path->at += step.jf;
    }
    return true;
}

static bool is_harmless(struct lp_memory *memory, uint64_t filter, long number) {
    uint64_t length = lp_peek(memory, filter + offsetof(struct sock_fprog, len), 2);
    uint64_t code = lp_peek(memory, filter + offsetof(struct sock_fprog, filter), 8);
    struct run run = {.number = (uint32_t)number, .count = 1};
    struct sock_filter step;
    for (int steps = 0; run.count && steps < MAX_STEPS; steps++) {
        uint64_t at = run.paths[run.count - 1].at;
        if (at >= length || !memory->read(memory, code + at * sizeof step, &step, sizeof step) ||
            !advance(&run, step))
            return false;
    }
    return run.count == 0;
}

/* Whether no call of a list that ends in -1 can be fatal, whatever its arguments. */
static bool are_harmless(uint64_t filter, const long *numbers) {
    struct lp_probe probe = lp_probe_new();
    for (; *numbers >= 0; numbers++)
        if (!is_harmless(&probe.memory, filter, *numbers)) return false;
    return true;
}

static void give_up(void) {
    lp_thread_notice(LP_NOTICE_CONFINED);
    lp_session_stop();
    lp_aside_await_others();
}

void lp_confine_before_filter(uint64_t filter_address) {
    static const long to_record[] = {SYS_rt_sigprocmask, SYS_sigaltstack, SYS_getrusage,
                                     SYS_getpeername,    SYS_getsockname, SYS_readlinkat,
                                     SYS_gettid,         SYS_getpid,      SYS_prctl,
                                     SYS_clock_gettime,  SYS_newfstatat,  -1};
    static const long to_start[] = {
        SYS_shmat,    SYS_shmctl,    SYS_munmap,  SYS_madvise, SYS_prlimit64,
        SYS_mprotect, SYS_faccessat, SYS_geteuid, SYS_openat,  SYS_read,
        SYS_close,    SYS_mremap,    SYS_munlock, -1};
    static const long to_give_way[] = {SYS_munmap, SYS_munlock, SYS_prlimit64, SYS_getpid, -1};
    static const long to_patch[] = {SYS_mprotect, -1};
    int saved = errno;
    lp_sandbox.is_hushed = false; /* the filter that we feared has come, and we can examine it */
    bool records = are_harmless(filter_address, to_record);
    if (!records || !are_harmless(filter_address, to_start)) lp_sandbox.has_filter = true;
    if (lp_sandbox.has_filter)
        lp_leave_environment();
    else
        lp_filters_trust_another();
    if (!records) give_up();
    lp_session_release();
    if (!are_harmless(filter_address, to_give_way)) lp_window_freeze();
    if (!are_harmless(filter_address, to_patch)) lp_patch_forbid();
    errno = saved;
}

/* Whether code holds a system call of its own, soon after the number of one that sets a filter. */
static bool may_filter_inline(struct lp_code code) {
#ifdef __x86_64__
    static const uint32_t numbers[] = {SYS_seccomp, SYS_prctl};
    const uint8_t *end = code.bytes + code.size;
    for (const uint8_t *at = code.bytes; (at = memmem(at, (size_t)(end - at), "\x0f\x05", 2));
         at++) {
        size_t reach = at - code.bytes < INLINE_REACH ? (size_t)(at - code.bytes) : INLINE_REACH;
        for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
            if (memmem(at - reach, reach, &numbers[i], sizeof *numbers)) return true;
    }
#endif
    (void)code;
    return false;
}

enum { ELSEWHERE, HARMLESS, MAY_FILTER };

static int search_if_caller(struct dl_phdr_info *info, size_t size, void *caller) {
    (void)size;
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uint64_t start = info->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && part->p_flags & PF_R &&
            (uint64_t)caller - start < part->p_filesz)
            return may_filter_inline((struct lp_code){(const uint8_t *)start, part->p_filesz})
                       ? MAY_FILTER
                       : HARMLESS;
    }
    return ELSEWHERE;
}

/* An ordinary user must give up new privileges before setting a filter. If the code that does so
 * may then set one past our wrappers, what it forbids cannot be known. */
static void before_any_filter(void *caller) {
    int saved = errno;
    if (LP_LOAD(lp_session.recording) && dl_iterate_phdr(search_if_caller, caller) == MAY_FILTER) {
        lp_sandbox.is_hushed = true;
        lp_aside_await_others();
    }
    errno = saved;
}

/* The header declares prctl as variadic; the supported ABIs pass its arguments alike. */
LP_EXPORT int lp_prctl(int option, unsigned long a, unsigned long b, unsigned long c,
                       unsigned long d) __asm__("prctl");

int lp_prctl(int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d) {
    /* Libraries pass no filter to ask whether filters work. */
    if (option == PR_SET_SECCOMP && (a == SECCOMP_MODE_STRICT || b))
        lp_confine_before_filter(a == SECCOMP_MODE_STRICT ? 0 : b);
    if (option == PR_SET_NO_NEW_PRIVS) before_any_filter(__builtin_return_address(0));
    if (option == PR_SET_TSC && a == PR_TSC_SIGSEGV) give_up();
    return LP_REAL(prctl)(option, a, b, c, d);
}
