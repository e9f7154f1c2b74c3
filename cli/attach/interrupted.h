/* interrupted.h: what a stop does to the system call that a thread is in, and how that is mended.
 *
 * The kernel makes most calls again by itself. Some it fails with EINTR, and a transfer it ends
 * with the bytes that it has moved. We have these go on, unless they have a timeout: only the
 * kernel knew how much of that was left, and a wait must not end later because of us. The
 * exception is a transfer that was awake at the stop, and so was moving bytes and not waiting.
 */
#ifndef LP_ATTACH_INTERRUPTED_H
#define LP_ATTACH_INTERRUPTED_H

#include "cli/attach/machine.h"

enum lp_stop_cost {
    LP_COSTS_NOTHING,
    LP_COSTS_LITTLE, /* an event loop wakes early, or a transfer goes on as a second call */
    LP_COSTS_ERROR,  /* EINTR, from a call of which programs seldom expect it */
    LP_COSTS_DATA,   /* a transfer may return short */
};

/* Of stopping a thread that sleeps in this call. */
enum lp_stop_cost lp_cost_of_stop(pid_t pid, pid_t tid, const struct lp_syscall *call);

/* Whether lp_mend_call would have the thread make a call that has returned, or the rest of it. */
bool lp_would_go_on(pid_t pid, pid_t tid, bool was_asleep, const struct lp_position *position);

/* For a thread that we have just stopped. `room` is the process's spare code. `was_asleep` is
 * whether it slept in a call that costs something to stop, rather than running in or into one. */
void lp_mend_call(pid_t pid, pid_t tid, uint64_t room, bool was_asleep,
                  struct lp_position *position);

/* select and its kin go on with the time that they had left at the stop. This takes our pause, in
 * nanoseconds, off that. */
void lp_deduct_pause(pid_t tid, const struct lp_position *position, uint64_t pause);

#endif
