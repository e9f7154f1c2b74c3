/* stuck.h: finds coroutines that used to wake regularly, and have stopped where they used to pass.
 */
#ifndef LP_REPORT_STUCK_H
#define LP_REPORT_STUCK_H

#include "src/report/findings.h"
#include "src/report/yields.h"

/* A coroutine that was still suspended when its state, its process or the recording ended. */
struct lp_waiter {
    uint32_t stack;
    uint32_t place, idle; /* see yields.h */
    bool was_woken_here;
    uint64_t wakes, longest_ns; /* of its earlier suspensions */
    uint64_t born, since;
    uint64_t until; /* the last time that its scheduler is known to have run */
    uint64_t end;
};

/* Adds it to `stuck` if it is. `threshold` is that of stalls. */
void lp_stuck_judge(struct lp_findings *stuck, struct lp_yields *yields,
                    const struct lp_waiter *waiter, uint64_t threshold);

/* Adds those to `findings`, but for any at the place of a leak. */
void lp_stuck_report(const struct lp_findings *stuck, struct lp_findings *findings);

#endif
