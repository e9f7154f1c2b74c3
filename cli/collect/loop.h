/* loop.h: the one loop that ticks a collector, for `run`, `attach` and `top`.
 *
 * A driver knows the processes: when the recording is over, and how to sleep beside them. Chores
 * are all other work that goes on during a recording, such as the flight recorder and the live
 * page. Each round the driver tends, the collector ticks, each chore steps, and the driver waits.
 *
 * All of it runs on one thread, so a step must be short, or the program's events are lost.
 */
#ifndef LP_COLLECT_LOOP_H
#define LP_COLLECT_LOOP_H

#include "cli/collect/collector.h"

/* Times are monotonic. */
struct lp_round {
    uint64_t now;  /* when the round began */
    uint64_t wake; /* when the next is due; see lp_round_wake_by */
    bool is_last;  /* whoever sets this ends the loop, with no further tick or wait */
};

/* Asks for the next round by `time`. It may come sooner. */
static inline void lp_round_wake_by(struct lp_round *round, uint64_t time) {
    round->wake = LP_MIN(round->wake, time);
}

struct lp_driver {
    void *context;
    void (*tend)(void *context, struct lp_round *round);
    void (*wait)(void *context, struct lp_round *round); /* until `wake` at most */
};

/* `stop` and `end` may be NULL. They are called even if the loop never ran. */
struct lp_chore {
    void *context;
    void (*step)(void *context, struct lp_round *round);
    void (*stop)(void *context);                        /* just before the collector is finished */
    void (*end)(void *context, const int *wait_status); /* just after */
};

/* All zeros is a loop with no chores. */
struct lp_tick_loop {
    LP_ARRAY(struct lp_chore) chores;
};

/* Chores are called in the order in which they were added. */
void lp_tick_loop_add(struct lp_tick_loop *loop, struct lp_chore chore);

/* After lp_collector_begin. Returns once the driver or a chore ends it, the recording cannot be
 * written, or `duration` has passed, unless that is 0. */
void lp_tick_loop_run(struct lp_tick_loop *loop, struct lp_collector *collector,
                      struct lp_driver driver, uint64_t duration);

/* Does as lp_collector_finish, tells the chores of it, and forgets them. */
int lp_tick_loop_finish(struct lp_tick_loop *loop, struct lp_collector *collector,
                        const int *wait_status);

#endif
