#include "preload/confine.h"

#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/dynamic.h"
#include "preload/patch.h"
#include "preload/probe.h"
#include "preload/runtime.h"
#include "preload/writer.h"

#ifdef __x86_64__
#define THIS_ARCH AUDIT_ARCH_X86_64
#else
#define THIS_ARCH AUDIT_ARCH_AARCH64
#endif

#define MAX_STEPS (4 * BPF_MAXINSNS)
#define MAX_PATHS 32 /* waiting to be followed */

static _Atomic bool has_filter; /* one that might kill us for mapping a pool */

/* Our library's path, once a new program could not load it. */
static const char *_Atomic unreachable;

static void remove_from_list(char *list, const char *library) {
    char *at = strstr(list, library);
    if (!at) return;
    const char *rest = at + strlen(library);
    if (*rest) rest++;
    memmove(at, rest, strlen(rest) + 1);
}

/* Takes our library out of LD_PRELOAD, in place, so that programs started from now on load
 * without it rather than with an error. */
static void leave_environment(const char *library) {
    char *list = getenv("LD_PRELOAD");
    if (list && strstr(list, library)) remove_from_list(list, library);
    if (!atomic_exchange(&unreachable, library)) lp_write_notice(LP_NOTICE_UNREADABLE);
}

/* An environment that the program copied earlier still names our library. The copies are on the
 * stack, since this may be a vfork child. */
static LP_NOINLINE int execute_without_us(const char *path, char *const *arguments,
                                          char *const *environment) {
    size_t count = 0, found = SIZE_MAX;
    for (; environment[count]; count++)
        if (strncmp(environment[count], "LD_PRELOAD=", 11) == 0) found = count;
    if (found == SIZE_MAX) return LP_REAL(execve)(path, arguments, environment);
    size_t list_size = (count + 1) * sizeof(char *), entry_size = strlen(environment[found]) + 1;
    char **entries = alloca(list_size), *entry = alloca(entry_size);
    memcpy((void *)entries, (const void *)environment, list_size);
    entries[found] = memcpy(entry, environment[found], entry_size);
    remove_from_list(entry, unreachable);
    return LP_REAL(execve)(path, arguments, entries);
}

LP_EXPORT int execve(const char *path, char *const *arguments, char *const *environment) {
    if (unreachable && environment) return execute_without_us(path, arguments, environment);
    return LP_REAL(execve)(path, arguments, environment);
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

LP_EXPORT int pivot_root(const char *new_root, const char *old_root); /* in no header */

int pivot_root(const char *new_root, const char *old_root) {
    return after_restriction(LP_REAL(pivot_root)(new_root, old_root));
}

LP_EXPORT int setns(int fd, int type) {
    return after_restriction(LP_REAL(setns)(fd, type));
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

/* Since glibc 2.32. */
extern char __libc_single_threaded __attribute__((weak));

/* Our pool counts against the limit. Another thread might be writing to it, so then it stays. */
static int after_limit(int resource, int result) {
    int saved = errno;
    if (result == 0 && resource == RLIMIT_AS && &__libc_single_threaded && __libc_single_threaded &&
        !has_filter && lp_thread_ready() && !lp_self.writing &&
        lp_session.process->pid == getpid()) {
        if (!lp_session_has_room()) lp_write_notice(LP_NOTICE_CONFINED);
        lp_session_fit_limit();
        lp_runtimes_announce_now();
    }
    errno = saved;
    return result;
}

/* The header gives these other types, and other names, by its feature macros. */
#define WRAP_LIMIT(name, parameters, arguments)                                                    \
    LP_EXPORT int lp_##name parameters __asm__(#name);                                             \
    int lp_##name parameters {                                                                     \
        return after_limit(resource, LP_REAL_AS(lp_##name, #name) arguments);                      \
    }
WRAP_LIMIT(setrlimit, (int resource, const void *limit), (resource, limit))
WRAP_LIMIT(setrlimit64, (int resource, const void *limit), (resource, limit))
WRAP_LIMIT(prlimit, (int pid, int resource, const void *limit, void *old),
           (pid, resource, limit, old))
WRAP_LIMIT(prlimit64, (int pid, int resource, const void *limit, void *old),
           (pid, resource, limit, old))

/* A filter is run on a call's number. Where it tests anything else, both ways are taken. */
struct path {
    uint32_t at, value;
    bool known; /* the value */
};

struct run {
    uint32_t number;
    unsigned count;
    struct path paths[MAX_PATHS];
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
    struct path *path = &run->paths[run->count - 1];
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
        run->paths[run->count++] = (struct path){path->at + step.jt, path->value, path->known};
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
    static const long to_start[] = {SYS_shmat,     SYS_shmctl,   SYS_shmdt,     SYS_madvise,
                                    SYS_prlimit64, SYS_mprotect, SYS_faccessat, -1};
    static const long to_patch[] = {SYS_mprotect, -1};
    int saved = errno;
    const struct link_map *self = lp_dynamic_self();
    bool records = are_harmless(filter_address, to_record);
    if (!records || !are_harmless(filter_address, to_start)) has_filter = true;
    if (self && has_filter) leave_environment(self->l_name);
    if (!records) give_up();
    if (!are_harmless(filter_address, to_patch)) lp_patch_forbid();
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
