/* syscalls.h: what a thread that is in the kernel went there for. */
#ifndef LP_NATIVE_SYSCALLS_H
#define LP_NATIVE_SYSCALLS_H

#include "cli/native/unwind.h"

/* The name of a system call, or a remark in brackets. `frame` is where the thread will go on. */
const char *lp_kernel_entry_name(const struct lp_native_frame *frame);

#endif
