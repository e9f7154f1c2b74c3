/* perf.h: births, deaths, names, mapped code and context switches from the kernel.
 *
 * A dummy software event on each CPU follows the command and all its descendants. It takes no
 * samples, needs no privilege at perf_event_paranoid 2, and leaves no descriptor in the target.
 */
#ifndef LP_COLLECT_KERNEL_PERF_H
#define LP_COLLECT_KERNEL_PERF_H

#include "cli/collect/tracks/unreached.h"

struct lp_perf;

/* NULL, with errno, if perf events are refused. */
struct lp_perf *lp_perf_open(pid_t pid);

/* Follows the threads of a process that is running. Returns false, and follows none, if refused. */
bool lp_perf_add_process(struct lp_perf *perf, pid_t pid);

/* In each tick. */
void lp_perf_read(struct lp_perf *perf, struct lp_intake *intake, struct lp_unreached *unreached);

void lp_perf_close(struct lp_perf *perf);

#endif
