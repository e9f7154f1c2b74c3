#include "preload/core/guest.h"

#include <errno.h>

#define LARGEST_ERRNO 4095

long lp_syscall(long number, long a, long b, long c, long d) {
    long result = lp_bare_syscall(number, a, b, c, d);
    if (result >= 0 || result < -LARGEST_ERRNO) return result;
    errno = (int)-result;
    return -1;
}
