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

#include "src/arch/processor.h"

#define LP_EXPORT __attribute__((visibility("default")))
#define LP_HIDDEN __attribute__((visibility("hidden")))
#define LP_NOINLINE __attribute__((noinline))
#define LP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define LP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Thread-local data is quickest at a fixed distance from the thread pointer. musl gives it no such
 * place in a library that is loaded later, so there is a second build for attaching to musl. */
#ifdef LP_FOR_ATTACHING_TO_MUSL
#define LP_THREAD_LOCAL _Thread_local __attribute__((tls_model("local-dynamic")))
#else
#define LP_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#endif

#define LP_LOAD(object) atomic_load_explicit(&(object), memory_order_acquire)
#define LP_STORE(object, value) atomic_store_explicit(&(object), value, memory_order_release)

typedef void lp_function(void);

/* As lp_bare_syscall, but it sets errno and returns -1. */
long lp_syscall(long number, long a, long b, long c, long d);

#endif
