#include <math.h>
#include <unistd.h>

#include "src/report/report.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

/* A path is a stack, so those of every story serve. */
enum { OUTER = IN_WORKER, INNER = IN_RECEIVE, OTHER = RARE_BODY };

#define ZONE(at, on, id, path) EVENT(at, ZONE, .thread = (on), .coroutine = (id), .stack = (path))
#define ZONE_END(at, on, id) EVENT(at, ZONE_END, .thread = (on), .coroutine = (id))
#define GAUGE(at, label, to) EVENT(at, GAUGE, .stack = (label), .value = lp_gauge_bits(to))

#define EXPECT_ZONE(path, time, cpu, ending)                                                       \
    do {                                                                                           \
        ck_assert_uint_eq(zone(path)->wall.total_ns, time);                                        \
        ck_assert_uint_eq(zone(path)->cpu_ns, cpu);                                                \
        ck_assert_uint_eq(zone(path)->endings[LP_ZONE_##ending], zone(path)->wall.count);          \
    } while (0)

static struct lp_report report;

/* Through a recording, with a segment for each event, so a window begins at a snapshot. */
static void play(struct story story, struct lp_window window) {
    struct lp_recording recording = story_record(story, story.count < 100);
    lp_report_init(&report, window, (struct lp_analysis_options){0});
    ck_assert_ptr_null(lp_replay(&recording, &report.model));
    lp_report_conclude(&report);
    close(recording.fd);
    free(story.items);
}

static const struct lp_zone_total *zone(uint32_t path) {
    LP_EACH (total, report.zones.list)
        if (total->path == path) return total;
    ck_abort_msg("no zone %u", path);
    return NULL;
}

static bool warns_of(const char *text) {
    LP_EACH (warning, report.model.run.warnings)
        if (strstr(*warning, text)) return true;
    return false;
}

TEST(a_zone_has_the_time_within_it_and_no_cpu_while_asleep) {
    play(STORY(100, THREAD(0, 1), ZONE(1, 1, 0, OTHER), ZONE_END(3, 1, 0), ZONE(10, 1, 0, OUTER),
               ZONE(20, 1, 0, INNER), CPU(25, 1, ASLEEP), CPU(45, 1, RUNNING), ZONE_END(50, 1, 0),
               ZONE(60, 1, 0, INNER), ZONE_END(64, 1, 0), ZONE_END(90, 1, 0), ZONE_END(95, 1, 0)),
         LP_WHOLE);
    EXPECT_ZONE(OUTER, 80, 60, CLOSED);
    EXPECT_ZONE(INNER, 34, 14, CLOSED);
    ck_assert(zone(INNER)->wall.count == 2 && zone(INNER)->wall.max_ns == 30);
    ck_assert(zone(OUTER) + 1 == zone(INNER) && zone(INNER) + 1 == zone(OTHER));
    ck_assert(!warns_of("zone"));
    lp_report_free(&report);
}

TEST(a_zone_follows_its_coroutine_to_another_thread) {
    play(STORY(100, THREAD(0, 1), THREAD(0, 2), ZONE(0, 1, 0, OTHER), COROUTINE(0, 1, WORKER_BODY),
               RESUME(10, 1, 1), ZONE(12, 1, 1, OUTER), YIELD(20, 1), ZONE_END(30, 1, 0),
               RESUME(50, 2, 1), COROUTINE(52, 2, RARE_BODY), RESUME(52, 2, 2), YIELD(58, 2),
               ZONE_END(60, 2, 1)),
         LP_WHOLE);
    EXPECT_ZONE(OUTER, 48, 18, CLOSED);
    EXPECT_ZONE(OTHER, 30, 30, CLOSED);
    lp_report_free(&report);
}

TEST(what_ends_a_zone_is_reported) {
    play(STORY(100, THREAD(0, 1), ZONE(5, 1, 0, OTHER), COROUTINE(10, 1, WORKER_BODY),
               RESUME(10, 1, 1), ZONE(10, 1, 1, OUTER), END(20, 1, FAILED),
               COROUTINE(30, 1, WORKER_BODY), RESUME(30, 1, 1), ZONE(30, 1, 1, INNER),
               END(35, 1, FINISHED)),
         LP_WHOLE);
    EXPECT_ZONE(OUTER, 10, 10, FAILED);
    EXPECT_ZONE(INNER, 5, 5, UNBALANCED);
    EXPECT_ZONE(OTHER, 95, 95, OUTLIVED);
    ck_assert(warns_of("1 zone was closed by an error, namely \"worker\""));
    ck_assert(warns_of("namely \"worker > receive\"") && warns_of("ended, namely \"rare\""));
    lp_report_free(&report);
}

TEST(a_gap_cuts_the_zones_that_may_have_ended_in_it) {
    play(STORY(100, THREAD(0, 1), THREAD(0, 2), ZONE(0, 1, 0, OTHER), COROUTINE(0, 1, WORKER_BODY),
               RESUME(0, 1, 1), ZONE(0, 1, 1, OUTER), YIELD(10, 1), COROUTINE(10, 2, RARE_BODY),
               RESUME(10, 2, 2), ZONE(10, 2, 2, INNER), GAP(20, 1, 1), GAP(70, 1, 0),
               ZONE_END(80, 2, 2)),
         LP_WHOLE);
    EXPECT_ZONE(OTHER, 20, 20, CUT);
    EXPECT_ZONE(OUTER, 20, 10, CUT);
    EXPECT_ZONE(INNER, 70, 70, CLOSED);
    lp_report_free(&report);
}

/* As after ngx.exit. That it is gone shows only when another takes its address. */
TEST_EACH(an_abandoned_zone_ends_at_the_last_yield, 2) {
    play(STORY(100, THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY), RESUME(0, 1, 1),
               ZONE(5, 1, 1, OUTER), YIELD(10, 1), RESUME(20, 1, 1), YIELD(25, 1),
               CPU(50, 1, ASLEEP), END(90, 1, COLLECTED)),
         _i ? (struct lp_window){60, 95} : LP_WHOLE);
    if (_i) ck_assert_uint_eq(report.zones.list.count, 0);
    if (!_i) EXPECT_ZONE(OUTER, 20, 10, CUT);
    lp_report_free(&report);
}

TEST(a_window_has_its_part_of_each_zone) {
    play(STORY(100, THREAD(0, 1), ZONE(1, 1, 0, OTHER), ZONE_END(2, 1, 0), ZONE(10, 1, 0, OUTER),
               ZONE(20, 1, 0, INNER), CPU(30, 1, ASLEEP), CPU(45, 1, RUNNING), ZONE_END(50, 1, 0),
               ZONE_END(90, 1, 0)),
         (struct lp_window){40, 60});
    EXPECT_ZONE(INNER, 10, 5, CLOSED);
    EXPECT_ZONE(OUTER, 20, 15, OUTLIVED);
    ck_assert(report.zones.list.count == 2 && !warns_of("zone"));
    lp_report_free(&report);
}

static const struct {
    struct lp_window window;
    double last, min, max;
} gauge_windows[] = {{{0, UINT64_MAX}, 0.5, -3, 7},
                     {{25, 35}, -3, -3, -3},
                     {{25, 50}, 2, -3, 2},
                     {{80, 90}, 0.5, 0.5, 0.5}};

TEST_EACH(a_gauge_keeps_its_last_finite_value, LP_COUNT(gauge_windows)) {
    play(STORY(100, THREAD(0, 1), GAUGE(10, OTHER, 7), GAUGE(20, OTHER, -3), GAUGE(30, OTHER, NAN),
               GAUGE(40, OTHER, 2), GAUGE(45, OTHER, INFINITY), GAUGE(60, OTHER, 0.5)),
         gauge_windows[_i].window);
    const struct lp_counter_total *counter = report.annotations.counters.items;
    ck_assert_uint_eq(report.annotations.counters.count, 1);
    ck_assert_str_eq(counter->name, "rare");
    ck_assert_double_eq(counter->last, gauge_windows[_i].last);
    ck_assert_double_eq(counter->min, gauge_windows[_i].min);
    ck_assert_double_eq(counter->max, gauge_windows[_i].max);
    lp_report_free(&report);
}

static int ascending(const void *left, const void *right) {
    return LP_DESCENDING(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* Lengths from a nanosecond to minutes, against the sorted list. */
TEST_EACH(frame_percentiles_are_within_their_precision, 5) {
    static uint64_t lengths[5000];
    size_t count = (size_t[]){1, 2, 100, 101, LP_COUNT(lengths)}[_i];
    uint64_t seed = (uint64_t)_i, worst = 0, worst_end = 0;
    struct story story = STORY(1, THREAD(0, 1));
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = random_next(&seed);
        story.end += lengths[i] = 1 + (bits >> (26 + random_below(&seed, 38)));
        *LP_APPEND(story) = EVENT(story.end, GAME_FRAME, .thread = 1, .value = lengths[i]);
        if (lengths[i] >= worst) worst = lengths[i], worst_end = story.end;
    }
    story.end++;
    play(story, LP_WHOLE);
    const struct lp_latency *frames = &report.annotations.frames;
    ck_assert(frames->count == count && frames->max_ns == worst && frames->worst_end == worst_end);
    qsort(lengths, count, sizeof *lengths, ascending);
    for (unsigned percent = 1; percent <= 100; percent++) {
        size_t rank = (count * percent + 99) / 100;
        double exact = (double)lengths[rank - 1];
        ck_assert_double_eq_tol((double)lp_percentile(frames, percent), exact, exact / 500);
    }
    lp_report_free(&report);
}

TEST(the_log_keeps_its_last_lines_and_says_so) {
    struct story story = STORY(3 * LP_LOG_LINES + 1, THREAD(0, 1));
    for (uint64_t at = 1; at < story.end; at++)
        *LP_APPEND(story) = EVENT(at, LOG, .thread = 1, .text = "line");
    play(story, LP_WHOLE);
    ck_assert_uint_eq(report.annotations.log.count, LP_LOG_LINES);
    ck_assert_uint_eq(report.annotations.log.items[0].time, 2 * LP_LOG_LINES + 1);
    ck_assert(warns_of("first 200,000 lines"));
    lp_report_free(&report);
}
