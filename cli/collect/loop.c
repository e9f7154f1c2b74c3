#include "cli/collect/loop.h"

#include "cli/collect/unhooked.h"
#include "src/wire/stamp.h"

void lp_tick_loop_add(struct lp_tick_loop *loop, struct lp_chore chore) {
    *LP_APPEND(loop->chores) = chore;
}

static void run_round(struct lp_tick_loop *loop, struct lp_collector *collector,
                      struct lp_driver driver, struct lp_round *round) {
    driver.tend(driver.context, round);
    if (round->is_last) return;
    lp_round_wake_by(round, lp_collector_tick(collector));
    lp_unhooked_look(collector);
    LP_EACH (chore, loop->chores) chore->step(chore->context, round);
    if (!round->is_last) driver.wait(driver.context, round);
}

void lp_tick_loop_run(struct lp_tick_loop *loop, struct lp_collector *collector,
                      struct lp_driver driver, uint64_t duration) {
    uint64_t now = lp_monotonic(), end = duration ? now + duration : UINT64_MAX;
    for (; now < end && !lp_collector_error(collector); now = lp_monotonic()) {
        struct lp_round round = {.now = now, .wake = end};
        run_round(loop, collector, driver, &round);
        if (round.is_last) return;
    }
}

int lp_tick_loop_finish(struct lp_tick_loop *loop, struct lp_collector *collector,
                        const int *wait_status) {
    LP_EACH (chore, loop->chores)
        if (chore->stop) chore->stop(chore->context);
    int error = lp_collector_finish(collector, wait_status);
    LP_EACH (chore, loop->chores)
        if (chore->end) chore->end(chore->context, wait_status);
    free(loop->chores.items);
    *loop = (struct lp_tick_loop){0};
    return error;
}
