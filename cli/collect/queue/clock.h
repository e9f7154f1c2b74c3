/* clock.h: turns the target's stamps into the recording's time. */
#ifndef LP_COLLECT_QUEUE_CLOCK_H
#define LP_COLLECT_QUEUE_CLOCK_H

#include "src/wire/stamp.h"

#define LP_STAMP_SLACK (UINT64_C(1) << 30) /* stamps: a second at most */

struct lp_clock_pair {
    uint64_t stamp, monotonic;
};

struct lp_timebase {
    enum lp_clock clock;
    uint64_t origin; /* the monotonic time of the recording's 0 */
    struct lp_clock_pair latest, older, oldest;
    uint64_t epoch;                       /* lp_epoch, at the latest pair */
    uint64_t first_monotonic;             /* before any pool was made */
    uint64_t least_stamp, greatest_stamp; /* read so far; a suspend may set the counter back */
    double rate;                          /* nanoseconds a stamp */
};

/* Uses the processor's counter where the kernel trusts it as its own clock. */
void lp_timebase_init(struct lp_timebase *timebase);

/* Takes a new pair of readings, and returns the recording's time now. */
uint64_t lp_timebase_update(struct lp_timebase *timebase);

static inline void lp_timebase_publish(const struct lp_timebase *timebase,
                                       struct lp_beacon *beacon) {
    atomic_store_explicit(&beacon->epoch, timebase->epoch, memory_order_relaxed);
    atomic_store_explicit(&beacon->monotonic, timebase->latest.monotonic, memory_order_release);
}

static inline uint64_t lp_time_of_monotonic(const struct lp_timebase *timebase, uint64_t time) {
    return time > timebase->origin ? time - timebase->origin : 0;
}

static inline uint64_t lp_time_now(const struct lp_timebase *timebase) {
    return lp_time_of_monotonic(timebase, lp_clock_ns(CLOCK_MONOTONIC));
}

/* Whether the clock may have shown this since lp_timebase_init. */
bool lp_is_possible_stamp(const struct lp_timebase *timebase, uint64_t stamp);

/* True of nearly all stamps, and only of possible ones or those a few seconds off. */
static inline bool lp_is_recent_stamp(const struct lp_timebase *timebase, uint64_t stamp) {
    return stamp - timebase->latest.stamp + 3 * LP_STAMP_SLACK < 4 * LP_STAMP_SLACK;
}

static inline uint64_t lp_time_of_recent_stamp(const struct lp_timebase *timebase, uint64_t stamp) {
    double ahead = (double)(int64_t)(stamp - timebase->latest.stamp) * timebase->rate;
    int64_t time = (int64_t)(timebase->latest.monotonic - timebase->origin) + (int64_t)ahead;
    return time > 0 ? (uint64_t)time : 0;
}

/* A stamp is untrusted: one far from the present gives the present. */
static inline uint64_t lp_time_of_stamp(const struct lp_timebase *timebase, uint64_t stamp) {
    double ahead = (double)(int64_t)(stamp - timebase->latest.stamp) * timebase->rate;
    bool is_far = ahead > 10.0 * LP_SECOND || ahead < -1e18;
    return lp_time_of_recent_stamp(timebase, is_far ? timebase->latest.stamp : stamp);
}

#endif
