#include "cli/collect/tracks/timer.h"

#include "src/base/alloc.h"

#define MOST_CREDIT 16 /* periods by which captures may seem to come early */

bool lp_timer_run(struct lp_capture_timer *timer, int64_t period, uint64_t from, uint64_t to) {
    bool is_ahead = timer->elapsed < period;
    if (is_ahead) timer->due = from + (uint64_t)(period - timer->elapsed);
    timer->elapsed += (int64_t)(to - from);
    return is_ahead;
}

bool lp_timer_has_missed(const struct lp_capture_timer *timer, int64_t period) {
    return timer->elapsed >= period + period / 4;
}

void lp_timer_skip(struct lp_capture_timer *timer, int64_t period, uint64_t now) {
    timer->is_in_switch = false;
    timer->elapsed -= period;
    timer->due = now - (uint64_t)(timer->elapsed - period);
}

/* Threads of one process may swap their timers at a context switch, so a capture can come early.
 * That is credited in whole periods. A part of one would make every missing capture seem late, and
 * give it time that belongs to the next sample. */
void lp_timer_restart(struct lp_capture_timer *timer, int64_t period, bool was_followed) {
    int64_t early = was_followed ? LP_MAX(period - timer->elapsed, 0) : 0;
    timer->elapsed = -LP_MIN((early + period / 2) / period, MOST_CREDIT) * period;
}
