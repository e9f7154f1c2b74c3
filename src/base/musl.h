/* musl.h: what the launcher uses of glibc and some release of musl lacks. A build with musl
 * includes it before each file of the launcher. */
#ifndef LP_BASE_MUSL_H
#define LP_BASE_MUSL_H

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "src/base/sort.h"

/* musl's own may change its argument. */
static inline char *lp_basename(const char *path) {
    const char *slash = strrchr(path, '/');
    return (char *)(slash ? slash + 1 : path);
}
#define basename lp_basename

/* glibc's keeps equal items in their order, on which the order of a report's rows depends. */
#define qsort lp_stable_sort
#define qsort_r lp_stable_sort_r

#define tgkill(pid, tid, signal) ((int)syscall(SYS_tgkill, pid, tid, signal))
#define W_EXITCODE(status, signal) ((status) << 8 | (signal))

#ifndef RWF_NOWAIT
#define RWF_NOWAIT 8
#endif

#ifndef STATX_TYPE
#include <linux/stat.h>
#define statx(folder, path, how, mask, out) syscall(SYS_statx, folder, path, how, mask, out)
#endif

/* The kernel's description of the vector registers in a signal frame of x86-64. */
#define FP_XSTATE_MAGIC1 0x46505853u
#define FP_XSTATE_MAGIC2 0x46505845u

struct _fpx_sw_bytes {
    uint32_t magic1, extended_size;
    uint64_t xstate_bv;
    uint32_t xstate_size, padding[7];
};

#endif
