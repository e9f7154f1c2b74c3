/* clock.h: turns the target's stamps into the recording's time. */
#ifndef LP_COLLECT_CLOCK_H
#define LP_COLLECT_CLOCK_H

#include "src/wire/stamp.h"

struct lp_clock_pair {
    uint64_t stamp, monotonic;
};

struct lp_timebase {
    enum lp_clock clock;
    uint64_t origin; /* the monotonic time of the recording's 0 */
    struct lp_clock_pair latest, older, oldest;
    double rate; /* nanoseconds a stamp */
};

/* Uses the processor's counter where the kernel trusts it as its own clock. */
void lp_timebase_init(struct lp_timebase *timebase);

/* Takes a new pair of readings, and returns the recording's time now. */
uint64_t lp_timebase_update(struct lp_timebase *timebase);

static inline uint64_t lp_time_of_monotonic(const struct lp_timebase *timebase, uint64_t time) {
    return time > timebase->origin ? time - timebase->origin : 0;
}

static inline uint64_t lp_time_now(const struct lp_timebase *timebase) {
    return lp_time_of_monotonic(timebase, lp_clock_ns(CLOCK_MONOTONIC));
}

/* A stamp is untrusted: one far from the present gives the present. */
static inline uint64_t lp_time_of_stamp(const struct lp_timebase *timebase, uint64_t stamp) {
    double ahead = (double)(int64_t)(stamp - timebase->latest.stamp) * timebase->rate;
    if (ahead > 10.0 * LP_SECOND || ahead < -1e18) ahead = 0;
    int64_t time = (int64_t)(timebase->latest.monotonic - timebase->origin) + (int64_t)ahead;
    return time > 0 ? (uint64_t)time : 0;
}

#endif
