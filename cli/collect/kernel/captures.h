/* captures.h: has the kernel copy each thread's registers and C stack, after each period of its CPU
 * time. The thread gets no signal, and is not stopped.
 *
 * Captures are large, so they have rings of their own and never crowd out the context switches. An
 * ordinary user gets none while the thread is in the kernel. Those are noticed by their absence.
 */
#ifndef LP_COLLECT_KERNEL_CAPTURES_H
#define LP_COLLECT_KERNEL_CAPTURES_H

#include "cli/collect/kernel/rings.h"
#include "cli/collect/peek/sampler.h"

struct lp_captures;

/* They follow `pid` from its next exec, on the CPUs of `switches`. NULL if the kernel refuses, or
 * there is no room. */
struct lp_captures *lp_captures_open(const struct lp_rings *switches, pid_t pid, unsigned rate);

/* For adding threads that are running already. */
const struct lp_rings *lp_captures_rings(const struct lp_captures *captures);

/* A thread came onto a CPU, or left it. */
void lp_captures_note_switch(struct lp_captures *captures, pid_t tid, int cpu, uint64_t time,
                             enum lp_cpu state);

/* Context switches have been lost, so until now nothing follows from a missing capture. */
void lp_captures_note_loss(struct lp_captures *captures, uint64_t now);

/* In each tick, after the context switches. */
void lp_captures_read(struct lp_captures *captures, struct lp_sampler *sampler);

void lp_captures_close(struct lp_captures *captures);

#endif
