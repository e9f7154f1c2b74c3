/* timer.h: follows the kernel's timer for captures, to tell when one was due and did not come. The
 * timer counts a thread's time on one CPU. */
#ifndef LP_COLLECT_TRACKS_TIMER_H
#define LP_COLLECT_TRACKS_TIMER_H

#include <stdbool.h>
#include <stdint.h>

struct lp_capture_timer {
    int64_t elapsed;
    uint64_t due;      /* the time at which it ran out, or will */
    bool is_in_switch; /* that was while the thread was being preempted, or coming back */
};

/* The thread ran between two times. Returns whether `due` was worked out anew. */
bool lp_timer_run(struct lp_capture_timer *timer, int64_t period, uint64_t from, uint64_t to);

/* Whether the capture that is due is a quarter of a period late, and so will not come. */
bool lp_timer_has_missed(const struct lp_capture_timer *timer, int64_t period);

/* Goes on to the next capture. It has been run up to `now`. */
void lp_timer_skip(struct lp_capture_timer *timer, int64_t period, uint64_t now);

/* A capture has come. `was_followed` says that nothing has been lost since the last. */
void lp_timer_restart(struct lp_capture_timer *timer, int64_t period, bool was_followed);

#endif
