#include "preload/core/aside.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>

#include "preload/core/sandbox.h"
#include "preload/core/writer.h"

#define STACKS 16 /* with none free, the caller's is used */
#define STACK_SIZE 16384
#define MOST_YIELDS 1000

/* We hold back every signal but those that the thread's own instructions raise, which cannot wait.
 */
#define BIT(signal) (UINT64_C(1) << ((signal)-1))
#define HELD_BACK (~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGSYS)))

static _Alignas(64) char stacks[STACKS][STACK_SIZE];
static _Atomic uint32_t taken;
static LP_THREAD_LOCAL struct {
    uint64_t mask; /* the program's */
    bool is_aside;
} own;

/* Calls `runner` with the first four arguments, on the stack whose end is `top`. */
uint64_t lp_call_on(uint64_t a, uint64_t b, uint64_t c, lp_task *task, void *top,
                    uint64_t (*runner)(uint64_t, uint64_t, uint64_t, lp_task *)) LP_HIDDEN;

#ifdef __x86_64__
__asm__(".text; .type lp_call_on, @function; .hidden lp_call_on; lp_call_on: .cfi_startproc;"
        "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16;"
        "mov %rsp, %rbp; .cfi_def_cfa_register %rbp; mov %r8, %rsp; call *%r9;"
        "leave; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc; .size lp_call_on, . - lp_call_on");
#else
__asm__(".text\n .p2align 2\n .type lp_call_on, %function\n .hidden lp_call_on\n lp_call_on:\n"
        ".cfi_startproc\n stp x29, x30, [sp, -16]!\n .cfi_def_cfa_offset 16\n"
        ".cfi_offset 29, -16\n .cfi_offset 30, -8\n mov x29, sp\n .cfi_def_cfa_register 29\n"
        "mov sp, x4\n blr x5\n mov sp, x29\n ldp x29, x30, [sp], 16\n .cfi_def_cfa 31, 0\n ret\n"
        ".cfi_endproc\n .size lp_call_on, . - lp_call_on");
#endif

/* Returns the stack's bit, or 0. */
static inline uint32_t claim_stack(void) {
    for (uint32_t known = taken, bit; (bit = ~known & (known + 1)) < UINT32_C(1) << STACKS;)
        if (!((known = atomic_fetch_or(&taken, bit)) & bit)) return bit;
    return 0;
}

static uint64_t run(uint64_t a, uint64_t b, uint64_t c, lp_task *task) {
    int saved = errno;
    uint64_t result = task(a, b, c);
    errno = saved;
    return result;
}

static LP_NOINLINE uint64_t decline(void) {
    if (lp_self.writing) lp_writer_notice(LP_NOTICE_HUSHED);
    return 0;
}

uint64_t lp_aside(uint64_t a, uint64_t b, uint64_t c, lp_task *task) {
    static const uint64_t held_back = HELD_BACK;
    if (lp_sandbox_is_hushed()) return decline();
    if (own.is_aside ||
        lp_bare_syscall(SYS_rt_sigprocmask, SIG_BLOCK, (long)&held_back, (long)&own.mask, 8) != 0)
        return run(a, b, c, task);
    uint32_t bit = claim_stack();
    own.is_aside = true;
    uint64_t result = bit ? lp_call_on(a, b, c, task, stacks[__builtin_ctz(bit)] + STACK_SIZE, run)
                          : run(a, b, c, task);
    own.is_aside = false;
    atomic_fetch_and(&taken, ~bit);
    lp_bare_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)&own.mask, 0, 8);
    return result;
}

/* A thread makes one last system call after it has given its stack back, so we wait until the
 * stacks have been free twice in a row. */
void lp_aside_await_others(void) {
    for (int yields = 0, quiet = 0; yields < MOST_YIELDS && quiet < 2; yields++) {
        quiet = taken ? 0 : quiet + 1;
        lp_syscall(SYS_sched_yield, 0, 0, 0, 0);
    }
}

void lp_aside_after_fork(void) {
    taken = 0;
}
