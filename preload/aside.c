#include "preload/aside.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>

#define STACKS 16 /* with none free, the caller's is used */
#define STACK_SIZE 16384
#define MOST_YIELDS 1000

/* Those that the thread's own instructions raise cannot wait. */
#define BIT(signal) (UINT64_C(1) << ((signal)-1))
#define HELD_BACK (~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGSYS)))

static _Alignas(64) char stacks[STACKS][STACK_SIZE];
static _Atomic uint32_t taken;
static _Thread_local bool is_aside __attribute__((tls_model("initial-exec")));

uint64_t lp_call_on(uint64_t a, uint64_t b, uint64_t c, lp_task *task, void *top) LP_HIDDEN;

#ifdef __x86_64__
__asm__(".text; .type lp_call_on, @function; .hidden lp_call_on; lp_call_on: .cfi_startproc;"
        "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16;"
        "mov %rsp, %rbp; .cfi_def_cfa_register %rbp; mov %r8, %rsp; call *%rcx;"
        "leave; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc; .size lp_call_on, . - lp_call_on");
#else
__asm__(".text\n .p2align 2\n .type lp_call_on, %function\n .hidden lp_call_on\n lp_call_on:\n"
        ".cfi_startproc\n stp x29, x30, [sp, -16]!\n .cfi_def_cfa_offset 16\n"
        ".cfi_offset 29, -16\n .cfi_offset 30, -8\n mov x29, sp\n .cfi_def_cfa_register 29\n"
        "mov sp, x4\n blr x3\n mov sp, x29\n ldp x29, x30, [sp], 16\n .cfi_def_cfa 31, 0\n ret\n"
        ".cfi_endproc\n .size lp_call_on, . - lp_call_on");
#endif

/* Returns the stack's bit, or 0. */
static inline uint32_t claim_stack(void) {
    for (uint32_t known = taken, bit; (bit = ~known & (known + 1)) < UINT32_C(1) << STACKS;)
        if (!((known = atomic_fetch_or(&taken, bit)) & bit)) return bit;
    return 0;
}

uint64_t lp_aside(lp_task *task, uint64_t a, uint64_t b, uint64_t c) {
    static const uint64_t held_back = HELD_BACK;
    uint64_t before, result;
    int saved = errno;
    bool holds = !is_aside &&
                 lp_syscall(SYS_rt_sigprocmask, SIG_BLOCK, (long)&held_back, (long)&before, 8) == 0;
    uint32_t bit = holds ? claim_stack() : 0;
    is_aside |= holds;
    result =
        bit ? lp_call_on(a, b, c, task, stacks[__builtin_ctz(bit)] + STACK_SIZE) : task(a, b, c);
    if (bit) atomic_fetch_and(&taken, ~bit);
    if (holds) {
        is_aside = false;
        lp_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)&before, 0, 8);
    }
    errno = saved;
    return result;
}

/* A thread makes one last system call after it has given its stack back. */
void lp_aside_await_others(void) {
    for (int yields = 0, quiet = 0; yields < MOST_YIELDS && quiet < 2; yields++) {
        quiet = taken ? 0 : quiet + 1;
        lp_syscall(SYS_sched_yield, 0, 0, 0, 0);
    }
}

void lp_aside_after_fork(void) {
    taken = 0;
}
