/* kernel.h: the numbers of system calls that are newer than the oldest headers we build with. They
 * are the same on every processor. */
#ifndef LP_WIRE_KERNEL_H
#define LP_WIRE_KERNEL_H

#include <sys/syscall.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

#endif
