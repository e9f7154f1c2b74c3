/* stamp.h: the clocks that a stamp may come from. Safe in the target. */
#ifndef LP_WIRE_STAMP_H
#define LP_WIRE_STAMP_H

#include <stdint.h>
#include <time.h>

#include "src/wire/pool.h"

#define LP_US UINT64_C(1000)
#define LP_MS UINT64_C(1000000)
#define LP_SECOND UINT64_C(1000000000)

static inline uint64_t lp_clock_ns(clockid_t clock) {
    struct timespec now = {0, 0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * LP_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t lp_monotonic(void) {
    return lp_clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t lp_stamp(enum lp_clock clock) {
#ifdef __x86_64__
    if (__builtin_expect(clock == LP_CLOCK_COUNTER, 1)) return __builtin_ia32_rdtsc();
#endif
    (void)clock;
    return lp_clock_ns(CLOCK_MONOTONIC);
}

/* The real time at which our monotonic clock was 0. Only a step of the real time changes it. */
static inline uint64_t lp_epoch(void) {
    uint64_t epoch = 0, narrowest = UINT64_MAX;
    for (int i = 0; i < 4 && narrowest > LP_US; i++) {
        uint64_t before = lp_monotonic(), real = lp_clock_ns(CLOCK_REALTIME);
        uint64_t width = lp_monotonic() - before;
        if (width >= narrowest) continue;
        narrowest = width;
        epoch = real - before - width / 2;
    }
    return epoch;
}

/* What turns our monotonic time into the launcher's. A time namespace moves that clock, but not the
 * real time. That may have been set since the beacon, so it is asked only if the clocks differ. */
static inline uint64_t lp_clock_shift(const struct lp_beacon *beacon) {
    uint64_t theirs = beacon->monotonic;
    if (lp_monotonic() - theirs < 50 * LP_MS) return 0;
    uint64_t shift = lp_epoch() - beacon->epoch;
    return shift + 100 * LP_US < 200 * LP_US ? 0 : shift;
}

#endif
