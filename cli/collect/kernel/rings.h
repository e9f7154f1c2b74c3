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
    struct perf_event_attr event; /* that fills them */
    bool lacks_cpus;              /* there was no room for those that were offline */
    uint64_t clock_offset;        /* to add to a record's time, which is of no time namespace */
};

/* The rings' event, to follow a thread and its descendants on one CPU; or -1, with errno. */
int lp_rings_open_event(const struct lp_rings *rings, pid_t tid, int cpu, bool from_exec);

/* Those for births, deaths, names, mapped code and context switches. They follow `pid` from its
 * next exec. Sets errno, to ENOMEM if there is no room. */
bool lp_rings_open(struct lp_rings *rings, pid_t pid);

/* More for another event, on the same CPUs, in what room `first` has left. */
bool lp_rings_open_beside(struct lp_rings *rings, const struct lp_rings *first, pid_t pid,
                          struct perf_event_attr event);

void lp_ring_copy(const struct lp_ring *ring, uint64_t position, void *out, size_t size);

/* Whether a CPU without a ring is online now. */
bool lp_rings_miss_a_cpu(const struct lp_rings *rings);

void lp_rings_close(struct lp_rings *rings);

#endif
