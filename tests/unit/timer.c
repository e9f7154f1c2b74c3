/* When a capture counts as missing, from made-up times of those that came. */
#include "cli/collect/tracks/timer.h"

#include "tests/unit/unit.h"

#define PERIOD 100

static struct lp_capture_timer timer;
static uint64_t now, last_missed;
static unsigned missed;

static void begin(void) {
    timer = (struct lp_capture_timer){0};
    now = last_missed = missed = 0;
}

static void capture_at(uint64_t time) {
    lp_timer_run(&timer, PERIOD, now, time);
    for (now = time; lp_timer_has_missed(&timer, PERIOD); lp_timer_skip(&timer, PERIOD, now)) {
        last_missed = timer.due;
        missed++;
    }
    lp_timer_restart(&timer, PERIOD, true);
}

TEST(each_capture_that_does_not_come_is_missed) {
    begin();
    capture_at(100);
    capture_at(200);
    ck_assert_uint_eq(missed, 0);
    capture_at(500);
    ck_assert_uint_eq(missed, 2);
    ck_assert_uint_eq(last_missed, 400);
}

TEST_EACH(a_late_capture_changes_neither_the_later_times_nor_the_count, 10) {
    begin();
    capture_at(103 + 10 * (uint64_t)_i);
    capture_at(200);
    for (uint64_t time = 400; time <= 1000; time += 200) capture_at(time);
    ck_assert_uint_eq(last_missed, 900);
    ck_assert_uint_eq(missed, 4);
}

TEST_EACH(after_an_early_capture_the_missing_ones_are_due_in_step_with_it, 10) {
    uint64_t first = 5 + 10 * (uint64_t)_i;
    begin();
    for (uint64_t time = first; time <= first + 800; time += 200) capture_at(time);
    ck_assert_uint_eq(last_missed, first + 700);
}

TEST(early_captures_make_up_for_late_ones) {
    begin();
    for (uint64_t time = 0; time < 2000; time += 200) {
        capture_at(time + 30);
        capture_at(time + 200);
    }
    ck_assert_uint_eq(missed, 0);
}
