#include "preload/process/filters.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "preload/core/guest.h"
#include "src/wire/filters.h"
#include "src/wire/pool.h"

static _Atomic unsigned trusted;

static bool read_status(struct lp_filter_scan *scan) {
    char part[512];
    long fd =
        lp_syscall(SYS_openat, AT_FDCWD, (long)"/proc/thread-self/status", O_RDONLY | O_CLOEXEC, 0);
    if (fd < 0) return false;
    for (long size; (size = lp_syscall(SYS_read, fd, (long)part, sizeof part, 0)) > 0;)
        lp_filter_scan(scan, part, (size_t)size);
    lp_syscall(SYS_close, fd, 0, 0, 0);
    return true;
}

/* Without /proc, the kernel tells only whether there is any. */
unsigned lp_filters_count(void) {
    struct lp_filter_scan scan = {0};
    if (read_status(&scan)) return scan.count;
    long mode = lp_syscall(SYS_prctl, PR_GET_SECCOMP, 0, 0, 0);
    return mode > 0 || (mode < 0 && errno != EINVAL);
}

unsigned lp_filters_trusted(void) {
    return trusted;
}

void lp_filters_trust(unsigned count) {
    trusted = count;
}

/* In place, since setenv allocates. */
void lp_filters_trust_another(void) {
    char *pools = getenv(LP_POOLS_VARIABLE);
    unsigned count = ++trusted;
    if (pools && strlen(pools) > LP_FILTER_DIGITS) lp_filter_digits(count, pools);
}
