/* polling.h: follows threads through /proc, where perf events are refused. */
#ifndef LP_COLLECT_KERNEL_POLLING_H
#define LP_COLLECT_KERNEL_POLLING_H

#include "cli/collect/shared/shared.h"

/* The search for threads that do not load the library. */
struct lp_task_scan {
    pid_t helper; /* a child of ours to leave out */
    pid_t scanned_pid, latest_pid;
    uint64_t times[2]; /* when each of those was the latest */
};

/* Both in each tick. */
void lp_poll_new_tasks(struct lp_intake *intake, struct lp_task_scan *scan);
void lp_poll_track(const struct lp_shared *shared, struct lp_track *track);

/* How far the CPU time of a running thread may lag in /proc. */
uint64_t lp_poll_staleness(void);

#endif
