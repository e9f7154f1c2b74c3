/* rings.h: the kernel's buffers of perf events, one for each CPU.
 *
 * They are locked memory. A user has an allowance for each online CPU, which all that user's
 * processes share, and beyond it each process has its own RLIMIT_MEMLOCK.
 */
#ifndef LP_COLLECT_KERNEL_RINGS_H
#define LP_COLLECT_KERNEL_RINGS_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/base/alloc.h"

struct lp_ring {
    struct perf_event_mmap_page *page;
    size_t size; /* of the data that follow the page */
    int fd, cpu;
};

struct lp_rings {
    LP_ARRAY(struct lp_ring) all;
    bool lacks_cpus;       /* there was no room for those that were offline */
    uint64_t clock_offset; /* to add to a record's time, which is of no time namespace */
};

/* An event that follows a thread and its descendants on one CPU; or -1, with errno. */
int lp_open_perf_event(pid_t tid, int cpu, bool from_exec);

/* They follow `pid` from its next exec. Sets errno, to ENOMEM if there is no room. */
bool lp_rings_open(struct lp_rings *rings, pid_t pid);

/* Whether a CPU without a ring is online now. */
bool lp_rings_miss_a_cpu(const struct lp_rings *rings);

void lp_rings_close(struct lp_rings *rings);

#endif
