#include "src/compare/ranks.h"

#include <math.h>
#include <string.h>

#include "src/base/alloc.h"

/* Each rank is in the sum or not, with equal chance. */
static void count_signed_ranks(const struct lp_rank_test *test) {
    for (size_t rank = 1; rank <= test->runs; rank++)
        for (size_t sum = test->count + 1; sum--;)
            test->chance[sum] =
                (test->chance[sum] + (sum >= rank ? test->chance[sum - rank] : 0)) / 2;
}

/* The coefficients of the Gaussian binomial (2n, n), over their sum. */
static void count_rank_sums(const struct lp_rank_test *test) {
    double *ways = test->chance, all = 0;
    for (size_t i = 1; i <= test->runs; i++) {
        for (size_t sum = test->count; sum >= test->runs + i; sum--)
            ways[sum] -= ways[sum - test->runs - i];
        for (size_t sum = i; sum <= test->count; sum++) ways[sum] += ways[sum - i];
    }
    for (size_t sum = 0; sum <= test->count; sum++) all += ways[sum];
    for (size_t sum = 0; sum <= test->count; sum++) ways[sum] /= all;
}

struct lp_rank_test lp_rank_test_new(size_t runs) {
    bool pairs = runs >= LP_FEWEST_PAIRS;
    struct lp_rank_test test = {runs, pairs ? runs * (runs + 1) / 2 : runs * runs};
    test.chance = lp_alloc((test.count + 1) * sizeof *test.chance);
    test.chance[0] = 1;
    (pairs ? count_signed_ranks : count_rank_sums)(&test);
    for (size_t k = 1; k <= test.count; k++) test.chance[k] += test.chance[k - 1];
    return test;
}

void lp_rank_test_free(struct lp_rank_test *test) {
    free(test->chance);
}

static int ascending(const void *a, const void *b) {
    return LP_DESCENDING(*(const double *)b, *(const double *)a);
}

static double sort_for_median(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

double lp_median(const double *values, size_t count) {
    double copy[LP_MOST_RUNS];
    return sort_for_median(memcpy(copy, values, count * sizeof *values), count);
}

/* Either test's statistic is the number of these that are positive. */
static double *differences(const struct lp_rank_test *test, const double *base, const double *new) {
    double *all = lp_alloc(test->count * sizeof *all), *next = all;
    for (size_t i = 0; i < test->runs; i++)
        for (size_t j = 0; j < test->runs; j++)
            if (test->runs < LP_FEWEST_PAIRS)
                *next++ = new[i] - base[j];
            else if (j <= i)
                *next++ = (new[i] - base[i] + new[j] - base[j]) / 2;
    return all;
}

struct lp_shift lp_rank_shift(const struct lp_rank_test *test, const double *base,
                              const double *new, double risk) {
    double *all = differences(test, base, new);
    struct lp_shift shift = {sort_for_median(all, test->count), -INFINITY, INFINITY};
    size_t below = 0, above = 0;
    for (size_t k = 0; k < test->count; k++) {
        below += all[k] <= 0;
        above += all[k] >= 0;
        if (2 * test->chance[k] > risk) continue;
        shift.low = all[k];
        shift.high = all[test->count - 1 - k];
    }
    shift.p = LP_MIN(1, 2 * test->chance[LP_MIN(below, above)]);
    free(all);
    return shift;
}
