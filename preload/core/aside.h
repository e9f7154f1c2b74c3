/* aside.h: runs the library's rare work on a stack of its own, with signals held back.
 *
 * The first sight of a thread, a stack or a descriptor takes kilobytes of stack and some system
 * calls. The caller may be a signal handler or a fiber with little stack to spare. And no handler
 * can then fork or jump in the middle of the work.
 */
#ifndef LP_PRELOAD_CORE_ASIDE_H
#define LP_PRELOAD_CORE_ASIDE_H

#include "preload/core/guest.h"

typedef uint64_t lp_task(uint64_t a, uint64_t b, uint64_t c);

/* Returns the task's result, or 0 if system calls must not be made or no stack can be had.
 * Preserves errno. A task must not begin a write, because writes are told apart by their places on
 * the caller's stack. Begin it first. */
uint64_t lp_aside(uint64_t a, uint64_t b, uint64_t c, lp_task *task);

/* For work that must be done even then, on the caller's stack. The task must not return 0. */
void lp_aside_or_here(uint64_t a, uint64_t b, lp_task *task);

/* Waits a moment for other threads to finish such work. It makes system calls. */
void lp_aside_await_others(void);

/* In a forked child, whose other threads are gone. */
void lp_aside_after_fork(void);

#endif
