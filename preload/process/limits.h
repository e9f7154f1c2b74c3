/* limits.h: our mappings count against the program's limits, and give way to them. */
#ifndef LP_PRELOAD_PROCESS_LIMITS_H
#define LP_PRELOAD_PROCESS_LIMITS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

/* Whether a system call may set a limit or lock memory; and that call, for the wrapper of syscall.
 */
static inline bool lp_limits_concern(long number) {
    return number == SYS_setrlimit || number == SYS_prlimit64 || number == SYS_mlockall;
}

long lp_limits_syscall(long number, long a, long b, long c, long d);

#endif
