/* capture.h: a sample from the kernel: a thread's registers and the top of its C stack. */
#ifndef LP_COLLECT_PEEK_CAPTURE_H
#define LP_COLLECT_PEEK_CAPTURE_H

#include "cli/native/rules.h"

struct lp_capture {
    uint64_t time;
    uint64_t registers[LP_REGISTERS];
    struct lp_stack_copy stack;
    bool in_kernel; /* the registers are then those with which it went there */
};

#endif
