/* perf.h: births, deaths, names, mapped code and context switches from the kernel.
 *
 * A dummy software event on each CPU follows the command and all its descendants. It needs no
 * privilege at perf_event_paranoid 2, and leaves no descriptor in the target.
 */
#ifndef LP_COLLECT_KERNEL_PERF_H
#define LP_COLLECT_KERNEL_PERF_H

#include "cli/collect/peek/sampler.h"
#include "cli/collect/tracks/unreached.h"

struct lp_perf;

/* NULL, with errno, if perf events are refused. */
struct lp_perf *lp_perf_open(pid_t pid);

/* Also takes so many captures a second, if it can. Before the exec, or before a process is added.
 */
void lp_perf_capture(struct lp_perf *perf, unsigned rate);

/* Follows the threads of a process that is running. Returns false, and follows none, if refused. */
bool lp_perf_add_process(struct lp_perf *perf, pid_t pid);

/* In each tick; the second after the tick's readings. */
void lp_perf_read(struct lp_perf *perf, struct lp_intake *intake, struct lp_unreached *unreached);
void lp_perf_read_captures(struct lp_perf *perf, struct lp_sampler *sampler);

/* Whether the kernel has told anything since the last reading. */
bool lp_perf_has_news(const struct lp_perf *perf);

void lp_perf_close(struct lp_perf *perf);

#endif
