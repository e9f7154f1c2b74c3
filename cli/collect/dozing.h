/* dozing.h: lets the collector leave out most ticks while every thread sleeps.
 *
 * It still wakes every few milliseconds, but only to glance at shared memory. So a stall that
 * begins in an idle program is sampled from its first few milliseconds on.
 */
#ifndef LP_COLLECT_DOZING_H
#define LP_COLLECT_DOZING_H

#include "cli/collect/kernel/perf.h"
#include "cli/collect/tracks/intake.h"

#define LP_NAP (5 * LP_MS)

/* Start it zeroed. Times are the recording's. */
struct lp_dozing {
    uint64_t awake_at;   /* when the program was last seen at work */
    uint64_t stirred_at; /* when it was last seen to have run at all */
    uint64_t next_tick;  /* 0 unless the collector dozes */
    bool polls;          /* some thread has no perf events */
};

/* Whether the tick that is due at `now` may be left out. `perf` may be NULL. */
bool lp_dozes_on(struct lp_dozing *dozing, struct lp_intake *intake, const struct lp_perf *perf,
                 uint64_t now);

/* After a tick. Returns whether the next may wait for a nap. */
bool lp_may_doze(struct lp_dozing *dozing, const struct lp_intake *intake);

#endif
