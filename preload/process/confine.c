#include "preload/process/confine.h"

#include <link.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/core/aside.h"
#include "preload/core/probe.h"
#include "preload/core/sandbox.h"
#include "preload/core/thread.h"
#include "preload/core/window.h"
#include "preload/loader/lock.h"
#include "preload/loader/patch.h"
#include "preload/loader/real.h"
#include "preload/process/bpf.h"
#include "preload/process/filters.h"
#include "preload/process/reach.h"

#define STRICT_MODE 0 /* in place of a filter's address */

/* The calls that each kind of work makes. A list ends in -1. */
static const long to_record[] = {SYS_rt_sigprocmask,
                                 SYS_sigaltstack,
                                 SYS_getrusage,
                                 SYS_getpeername,
                                 SYS_getsockname,
                                 SYS_readlinkat,
                                 SYS_gettid,
                                 SYS_getpid,
                                 SYS_prctl,
                                 SYS_clock_gettime,
                                 SYS_newfstatat,
                                 SYS_sched_yield,
                                 -1};
static const long to_start[] = {SYS_shmat,   SYS_shmctl,    SYS_mmap,     SYS_munmap,
                                SYS_madvise, SYS_prlimit64, SYS_mprotect, SYS_faccessat,
                                SYS_geteuid, SYS_openat,    SYS_read,     SYS_close,
                                SYS_mremap,  SYS_munlock,   SYS_futex,    -1};
static const long to_give_way[] = {SYS_munmap, SYS_munlock, SYS_prlimit64, SYS_getpid, -1};
static const long to_patch[] = {SYS_mprotect, SYS_mmap, SYS_munmap, -1};

static bool spares(struct lp_memory *memory, uint64_t filter, const long *numbers) {
    for (; *numbers >= 0; numbers++)
        if (lp_bpf_run(memory, filter, *numbers) == LP_MAY_KILL) return false;
    return true;
}

static void hush(void) {
    if (!atomic_exchange(&lp_sandbox.is_hushed, true)) lp_aside_await_others();
}

static uint64_t release_pool(uint64_t a, uint64_t b, uint64_t c) {
    (void)a, (void)b, (void)c;
    if (!lp_sandbox_is_hushed()) lp_aside_await_others();
    lp_session_release();
    return true;
}

static void give_up(void) {
    lp_thread_notice(LP_NOTICE_CONFINED);
    lp_session_stop();
    lp_aside_or_here(0, 0, release_pool);
}

/* What a filter forbids. */
struct bans {
    bool recording, starting, giving_way, patching, napping;
    bool probing; /* by any answer but the kernel's own */
};

static uint64_t examine(uint64_t filter, uint64_t out, uint64_t c) {
    struct lp_probe probe = lp_probe_for_arguments(!lp_sandbox_is_hushed());
    struct lp_memory *memory = &probe.memory;
    (void)c;
    *(struct bans *)out =
        (struct bans){.recording = !spares(memory, filter, to_record),
                      .starting = !spares(memory, filter, to_start),
                      .giving_way = !spares(memory, filter, to_give_way),
                      .patching = !spares(memory, filter, to_patch),
                      .napping = lp_bpf_run(memory, filter, SYS_futex) == LP_MAY_KILL,
                      .probing = lp_bpf_run(memory, filter, SYS_rt_sigprocmask) != LP_ALLOWS};
    return true;
}

/* A filter that we see does not end a hush, since another may have come unseen before it. */
static void before_filter(uint64_t filter) {
    struct bans bans;
    lp_aside_or_here(filter, (uint64_t)&bans, examine);
    if (bans.recording || bans.starting || bans.probing) lp_sandbox.has_filter = true;
    if (lp_sandbox.has_filter)
        lp_leave_environment();
    else
        lp_filters_trust_another();
    if (bans.recording)
        give_up();
    else if (!lp_session_poll())
        lp_aside_or_here(0, 0, release_pool);
    if (bans.giving_way) lp_window_freeze();
    if (bans.patching) lp_patch_forbid();
    if (bans.napping) lp_nap_forbid_futex();
    if (bans.recording || bans.probing) hush();
}

/* Whether code holds a system call of its own, soon after the number of one that sets a filter. */
static bool may_filter_inline(struct lp_code code) {
    return lp_code_may_make_call(code, SYS_seccomp) || lp_code_may_make_call(code, SYS_prctl);
}

/* Takes a struct lp_code with only an address, and widens it to the segment that holds that. */
static int widen_to_segment(struct dl_phdr_info *info, size_t size, void *found) {
    struct lp_code *code = found;
    (void)size;
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uint64_t start = info->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && part->p_flags & PF_R &&
            code->address - start < part->p_filesz) {
            *code = (struct lp_code){(const uint8_t *)start, part->p_filesz, start};
            return true;
        }
    }
    return false;
}

static struct lp_code code_around(uint64_t address) {
    struct lp_code code = {.address = address};
    dl_iterate_phdr(widen_to_segment, &code);
    return code;
}

/* An ordinary user must give up new privileges before setting a filter. If the code that does so
 * may then set one past our wrappers, what it forbids cannot be known. A return into the C library
 * follows a tail call, which we take to be the program's. */
static uint64_t before_any_filter(uint64_t caller, uint64_t b, uint64_t c) {
    struct lp_code code = code_around(caller);
    (void)b, (void)c;
    if ((uint64_t)getpid - code.address < code.size) code = code_around(getauxval(AT_ENTRY));
    if (code.size && may_filter_inline(code)) hush();
    return true;
}

/* Libraries pass no filter to ask whether filters work. */
void lp_confine_before_prctl(int option, long a, long b, const void *caller) {
    if (option == PR_SET_SECCOMP && a == SECCOMP_MODE_STRICT) before_filter(STRICT_MODE);
    if (option == PR_SET_SECCOMP && a == SECCOMP_MODE_FILTER && b) before_filter((uint64_t)b);
    if (option == PR_SET_NO_NEW_PRIVS && LP_LOAD(lp_session.recording) && !lp_sandbox_is_hushed())
        lp_aside_or_here((uint64_t)caller, 0, before_any_filter);
    if (option == PR_SET_TSC && a == PR_TSC_SIGSEGV) give_up();
}

void lp_confine_before_seccomp(unsigned operation, unsigned flags, long filter) {
    if (operation == SECCOMP_SET_MODE_STRICT && !flags) before_filter(STRICT_MODE);
    if (operation == SECCOMP_SET_MODE_FILTER && filter) before_filter((uint64_t)filter);
}

/* The header declares prctl as variadic; the supported ABIs pass its arguments alike. */
LP_EXPORT int lp_prctl(int option, long a, long b, long c, long d) __asm__("prctl");

int lp_prctl(int option, long a, long b, long c, long d) {
    lp_confine_before_prctl(option, a, b, __builtin_return_address(0));
    return LP_REAL(prctl)(option, a, b, c, d);
}
