#include "cli/collect/queue/clock.h"

#include <string.h>

#include "cli/process/procfs.h"
#include "src/base/alloc.h"

#define LEAST_BASELINE (100 * LP_US)

/* Of a few tries, the one that was least disturbed between its two stamps. */
static struct lp_clock_pair read_pair(enum lp_clock clock) {
    struct lp_clock_pair best = {0, 0};
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t before = lp_stamp(clock), monotonic = lp_clock_ns(CLOCK_MONOTONIC);
        if (clock == LP_CLOCK_MONOTONIC) return (struct lp_clock_pair){monotonic, monotonic};
        uint64_t width = lp_stamp(clock) - before;
        if (width >= narrowest) continue;
        narrowest = width;
        best = (struct lp_clock_pair){before + width / 2, monotonic};
    }
    return best;
}

void lp_timebase_init(struct lp_timebase *timebase) {
    char source[16];
    lp_read_file(source, sizeof source,
                 "/sys/devices/system/clocksource/clocksource0/current_clocksource");
    *timebase = (struct lp_timebase){
        .clock = strcmp(source, "tsc\n") == 0 ? LP_CLOCK_COUNTER : LP_CLOCK_MONOTONIC, .rate = 1};
    timebase->oldest = timebase->older = read_pair(timebase->clock);
    timebase->first_monotonic = timebase->oldest.monotonic;
    timebase->least_stamp = timebase->oldest.stamp;
    do lp_timebase_update(timebase);
    while (timebase->latest.monotonic - timebase->oldest.monotonic < LEAST_BASELINE);
}

/* The rate is measured over the last second or two, so that it follows the kernel's slewing. */
uint64_t lp_timebase_update(struct lp_timebase *timebase) {
    struct lp_clock_pair now = timebase->latest = read_pair(timebase->clock);
    timebase->epoch = lp_epoch();
    timebase->least_stamp = LP_MIN(timebase->least_stamp, now.stamp);
    timebase->greatest_stamp = LP_MAX(timebase->greatest_stamp, now.stamp);
    if (now.monotonic - timebase->older.monotonic > LP_SECOND) {
        timebase->oldest = timebase->older;
        timebase->older = now;
    }
    if (now.stamp > timebase->oldest.stamp)
        timebase->rate = (double)(now.monotonic - timebase->oldest.monotonic) /
                         (double)(now.stamp - timebase->oldest.stamp);
    return lp_time_of_monotonic(timebase, now.monotonic);
}

/* We may have been stopped since the last update, so the clock is asked again. */
bool lp_is_possible_stamp(const struct lp_timebase *timebase, uint64_t stamp) {
    if (stamp >= timebase->least_stamp && stamp <= timebase->greatest_stamp) return true;
    uint64_t now = lp_stamp(timebase->clock);
    return stamp + LP_STAMP_SLACK >= LP_MIN(timebase->least_stamp, now) &&
           stamp <= LP_MAX(timebase->greatest_stamp, now) + LP_STAMP_SLACK;
}
