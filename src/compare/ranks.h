/* ranks.h: exact rank tests of two sets of measurements, which assume no distribution.
 *
 * Measurements with one index were made one after the other, so they share the machine's mood, and
 * Wilcoxon's signed-rank test takes them in pairs. Few pairs can prove nothing; there the
 * Mann-Whitney test takes each against all. Ties count against a difference.
 */
#ifndef LP_COMPARE_RANKS_H
#define LP_COMPARE_RANKS_H

#include <stdbool.h>
#include <stddef.h>

#define LP_FEWEST_PAIRS 8
#define LP_MOST_RUNS 200

struct lp_rank_test {
    size_t runs;    /* of each side, from 1 to LP_MOST_RUNS */
    size_t count;   /* of the differences that it looks at */
    double *chance; /* by k: that at most k of those are positive, between equal programs */
};

struct lp_shift {
    double estimate;  /* of new minus base, after Hodges and Lehmann */
    double low, high; /* its confidence interval: infinite if the runs are too few for one */
    double p;         /* two-sided; at most the risk exactly when the interval leaves out 0 */
};

struct lp_rank_test lp_rank_test_new(size_t runs);
void lp_rank_test_free(struct lp_rank_test *test);

/* The interval misses the truth with a chance of at most `risk`. */
struct lp_shift lp_rank_shift(const struct lp_rank_test *test, const double *base,
                              const double *new, double risk);

/* `count` is from 1 to LP_MOST_RUNS. */
double lp_median(const double *values, size_t count);

#endif
