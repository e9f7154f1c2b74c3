/* guest.h: what all code that runs inside the target shares.
 *
 * We are guests. Unless a header says otherwise, a function here may run on any thread, in a
 * signal handler, inside the program's malloc, and before our constructor. So it takes no lock,
 * allocates nothing, is no cancellation point, and uses little stack. Each entry point from the
 * program preserves errno.
 *
 * Keep thread-local data small, because it comes out of the stack of each thread.
 */
#ifndef LP_PRELOAD_CORE_GUEST_H
#define LP_PRELOAD_CORE_GUEST_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LP_EXPORT __attribute__((visibility("default")))
#define LP_HIDDEN __attribute__((visibility("hidden")))
#define LP_NOINLINE __attribute__((noinline))
#define LP_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#define LP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define LP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define LP_LOAD(object) atomic_load_explicit(&(object), memory_order_acquire)
#define LP_STORE(object, value) atomic_store_explicit(&(object), value, memory_order_release)

typedef void lp_function(void);

/* Thread-local data lies at a fixed distance from it. */
static inline uint64_t lp_thread_pointer(void) {
    uint64_t pointer;
#ifdef __x86_64__
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
#else
    __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
#endif
    return pointer;
}

/* A system call that passes no wrapper, ours or a sanitizer's. An error is its negative number. A
 * fifth and a sixth argument are 0. */
static inline long lp_bare_syscall(long number, long a, long b, long c, long d) {
#ifdef __x86_64__
    register long fourth __asm__("r10") = d, fifth __asm__("r8") = 0, sixth __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = 0;
    register long x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#endif
}

/* The same, but it sets errno and returns -1. */
long lp_syscall(long number, long a, long b, long c, long d);

#endif
