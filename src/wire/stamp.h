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

#endif
