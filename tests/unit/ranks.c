#include "src/compare/ranks.h"

#include <math.h>

#include "src/compare/elapsed.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

static struct lp_shift shift_of(const double *base, const double *new, size_t runs, double risk) {
    struct lp_rank_test test = lp_rank_test_new(runs);
    struct lp_shift shift = lp_rank_shift(&test, base, new, risk);
    lp_rank_test_free(&test);
    return shift;
}

TEST(a_median_is_the_middle_of_the_sorted_values) {
    ck_assert_double_eq(lp_median((double[]){9, 1, 4}, 3), 4);
    ck_assert_double_eq(lp_median((double[]){9, 1, 4, 100}, 4), 6.5);
    ck_assert_double_eq(lp_median((double[]){7}, 1), 7);
}

/* Every way to give signs to the ranks, or to deal the ranks to two sides, is tried. */
TEST_EACH(the_chances_are_exact, 12) {
    unsigned runs = (unsigned)_i + 1, bits = runs < LP_FEWEST_PAIRS ? 2 * runs : runs;
    double ways[100] = {0}, all = 0, so_far = 0;
    for (unsigned set = 0; set < 1u << bits; set++) {
        unsigned sum = 0;
        if (bits > runs && __builtin_popcount(set) != (int)runs) continue;
        for (unsigned bit = 0; bit < bits; bit++) sum += (set >> bit & 1) * (bit + 1);
        ways[bits > runs ? sum - runs * (runs + 1) / 2 : sum]++;
        all++;
    }
    struct lp_rank_test test = lp_rank_test_new(runs);
    for (size_t k = 0; k <= test.count; k++)
        ck_assert_double_eq_tol(test.chance[k], (so_far += ways[k]) / all, 1e-12);
    ck_assert_double_eq(so_far, all);
    lp_rank_test_free(&test);
}

TEST(four_runs_prove_nothing_and_five_can) {
    double base[] = {10, 11, 12, 13, 14}, new[] = {20, 21, 22, 23, 24};
    ck_assert(isinf(shift_of(base, new, 4, 0.01).low));
    struct lp_shift shift = shift_of(base, new, 5, 0.01);
    ck_assert_double_eq(shift.estimate, 10);
    ck_assert_double_eq(shift.low, 6);
    ck_assert_double_eq(shift.high, 14);
    ck_assert_double_eq_tol(shift.p, 2.0 / 252, 1e-12);
}

TEST(pairs_show_a_small_change_under_a_large_drift) {
    double base[10], new[10];
    for (int i = 0; i < 10; i++) base[i] = 100 * (i + 1), new[i] = base[i] + 5;
    struct lp_shift shift = shift_of(base, new, 10, 0.01);
    ck_assert_double_eq(shift.low, 5);
    ck_assert_double_eq_tol(shift.p, 2.0 / 1024, 1e-12);
    ck_assert_double_eq(shift_of(base, base, 10, 0.01).p, 1);
}

TEST_EACH(intervals_miss_as_seldom_as_they_say, 2) {
    size_t runs = _i ? 20 : 6, misses = 0;
    uint64_t seed = 1;
    for (int trial = 0; trial < 2000; trial++) {
        double sides[2][20];
        for (size_t i = 0; i < 2 * runs; i++) /* with a long tail */
            sides[i % 2][i / 2] = 1e6 / (1 + random_below(&seed, 100000));
        struct lp_shift shift = shift_of(sides[0], sides[1], runs, 0.05);
        bool has_missed = shift.low > 0 || shift.high < 0;
        EXPECT(has_missed == (shift.p <= 0.05), "the interval and the test disagree");
        misses += has_missed;
    }
    ck_assert_uint_gt(misses, 50);
    ck_assert_uint_lt(misses, 130);
}

static void expect_elapsed(struct story story, uint64_t ns, uint64_t cpu_ns) {
    struct lp_model model;
    struct lp_elapsed elapsed;
    lp_model_init(&model, LP_WHOLE);
    lp_elapsed_init(&elapsed, &model);
    LP_EACH (event, story) lp_model_apply(&model, event);
    lp_model_finish(&model, story.end);
    ck_assert_uint_eq(elapsed.ns, ns);
    ck_assert_uint_eq(elapsed.cpu_ns, cpu_ns);
    lp_model_free(&model);
    free(story.items);
}

TEST(sleep_counts_and_waiting_for_a_cpu_does_not) {
    expect_elapsed(STORY(1000, THREAD(0, 1), CPU(100, 1, PREEMPTED), CPU(500, 1, RUNNING),
                         CPU(600, 1, ASLEEP), CPU(900, 1, RUNNING)),
                   600, 300);
}

TEST(a_parent_does_not_count_the_delay_of_its_child) {
    expect_elapsed(STORY(1000, THREAD(0, 1), THREAD(0, 2), CPU(0, 1, ASLEEP),
                         CPU(100, 2, PREEMPTED), CPU(900, 2, RUNNING)),
                   200, 200);
}

TEST(threads_count_the_same_side_by_side_and_in_turns) {
    expect_elapsed(STORY(500, THREAD(0, 1), THREAD(0, 2)), 500, 1000);
    expect_elapsed(STORY(1000, THREAD(0, 1), THREAD(0, 2), CPU(0, 2, PREEMPTED),
                         CPU(500, 1, PREEMPTED), CPU(500, 2, RUNNING)),
                   500, 1000);
}
