#include "preload/core/aside.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "preload/core/sandbox.h"
#include "preload/core/writer.h"

#define STACKS 16 /* with none free, one is mapped for the task */
#define STACK_SIZE 16384
#define MOST_YIELDS 1000

/* We hold back every signal but those that the thread's own instructions raise, which cannot wait.
 */
#define BIT(signal) (UINT64_C(1) << ((signal)-1))
#define HELD_BACK (~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGSYS)))

static _Alignas(64) char stacks[STACKS][STACK_SIZE];
static _Atomic uint32_t taken;   /* a bit for each of those */
static _Atomic uint32_t working; /* threads that are aside */
static LP_THREAD_LOCAL struct {
    uint64_t mask; /* the program's */
    char *stack;   /* ours, while the thread is aside */
    uint64_t a, b, c;
    lp_task *task;
} own;

/* Calls `runner` with the first four arguments, on the stack whose end is `top`. */
uint64_t lp_call_on(uint64_t a, uint64_t b, uint64_t c, lp_task *task, void *top,
                    uint64_t (*runner)(uint64_t, uint64_t, uint64_t, lp_task *)) LP_HIDDEN;

LP_DEFINE_CALL_ON;

static inline char *claim_spare_stack(void) {
    for (uint32_t known = taken, bit; (bit = ~known & (known + 1)) < UINT32_C(1) << STACKS;)
        if (!((known = atomic_fetch_or(&taken, bit)) & bit)) return stacks[__builtin_ctz(bit)];
    return NULL;
}

static inline char *map_stack(void) {
    if (lp_sandbox_has_filter()) return NULL;
    long stack = lp_bare_syscall(SYS_mmap, 0, STACK_SIZE, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS);
    return stack > 0 ? (char *)stack : NULL;
}

/* Where none may be mapped, the threads that hold the spare ones get some turns to finish. */
LP_INLINE char *claim_stack(void) {
    for (int yields = 0; yields < MOST_YIELDS && !lp_sandbox_is_hushed(); yields++) {
        char *stack = claim_spare_stack();
        if (stack || (stack = map_stack())) return stack;
        lp_bare_syscall(SYS_sched_yield, 0, 0, 0, 0);
    }
    return NULL;
}

static inline void release_stack(const char *stack) {
    size_t index = ((uintptr_t)stack - (uintptr_t)stacks) / STACK_SIZE;
    if (index < STACKS)
        atomic_fetch_and(&taken, ~(UINT32_C(1) << index));
    else if (stack)
        lp_bare_syscall(SYS_munmap, (long)stack, STACK_SIZE, 0, 0);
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

/* With signals held back. The task waits in `own`, where it takes none of the caller's stack. */
static LP_NOINLINE uint64_t step_aside(void) {
    uint64_t result = 0;
    working++;
    own.stack = claim_stack();
    if (own.stack) result = lp_call_on(own.a, own.b, own.c, own.task, own.stack + STACK_SIZE, run);
    release_stack(own.stack);
    own.stack = NULL;
    working--;
    lp_bare_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)&own.mask, 0, 8);
    return result;
}

/* Only a filter makes the first call fail. The probes need the same call, so we are then hushed. */
uint64_t lp_aside(uint64_t a, uint64_t b, uint64_t c, lp_task *task) {
    static const uint64_t held_back = HELD_BACK;
    if (lp_sandbox_is_hushed()) return decline();
    if (own.stack) return run(a, b, c, task);
    if (lp_bare_syscall(SYS_rt_sigprocmask, SIG_BLOCK, (long)&held_back, (long)&own.mask, 8) != 0) {
        lp_sandbox.is_hushed = true;
        return decline();
    }
    own.a = a, own.b = b, own.c = c, own.task = task;
    return step_aside();
}

void lp_aside_or_here(uint64_t a, uint64_t b, lp_task *task) {
    if (lp_sandbox_is_hushed() || !lp_aside(a, b, 0, task)) run(a, b, 0, task);
}

/* A thread makes one last system call after it has stopped working, so we wait until no other has
 * been at work twice in a row. */
void lp_aside_await_others(void) {
    for (int yields = 0, quiet = 0; yields < MOST_YIELDS && quiet < 2; yields++) {
        quiet = working > (own.stack != NULL) ? 0 : quiet + 1;
        lp_bare_syscall(SYS_sched_yield, 0, 0, 0, 0);
    }
}

void lp_aside_after_fork(void) {
    taken = working = 0;
}
