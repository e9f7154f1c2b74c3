/* sandbox.h: what the program's seccomp filters still let us do. A filter may kill the program for
 * a system call of ours. process/confine.c examines the filters, and sets these limits. */
#ifndef LP_PRELOAD_CORE_SANDBOX_H
#define LP_PRELOAD_CORE_SANDBOX_H

#include "preload/core/guest.h"

struct lp_sandbox {
    _Atomic bool is_hushed;  /* one forbids the calls of recording, or may have come unseen */
    _Atomic bool has_filter; /* there is one that may forbid mapping a pool */
};

extern LP_HIDDEN struct lp_sandbox lp_sandbox;

/* Whether we must make no system call at all. Only a new attachment ends that. */
static inline bool lp_sandbox_is_hushed(void) {
    return lp_sandbox.is_hushed;
}

/* Whether we must make only the system calls that recording needs, or none. */
static inline bool lp_sandbox_has_filter(void) {
    return lp_sandbox.has_filter || lp_sandbox.is_hushed;
}

#endif
