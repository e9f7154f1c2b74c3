/* comparison.h: judges the runs of two versions, and finds what accounts for their difference. */
#ifndef LP_COMPARE_COMPARISON_H
#define LP_COMPARE_COMPARISON_H

#include "src/base/text.h"
#include "src/compare/allocations.h"
#include "src/compare/ranks.h"

#define LP_FEWEST_RUNS 5 /* with which a rank test can reach a total's share of the usual risk */

/* What it takes for a change to count. */
struct lp_rules {
    /* The chance that equal programs are told apart. It is shared among the totals that are judged,
     * and again among the functions. */
    double risk;
    double threshold;          /* in percent */
    double function_threshold; /* INFINITY if only the totals decide */
    double least;              /* a change of up to this cost never counts */
};

struct lp_rules lp_usual_rules(double threshold, double function_threshold);

/* For times that are judged beside a count, whose verdict noise must not upset. */
struct lp_rules lp_wary_rules(struct lp_rules usual);

enum { LP_BASE, LP_NEW };

enum lp_ruling { LP_SAME, LP_FASTER, LP_SLOWER, LP_UNDECIDED };

extern const char *const lp_ruling_names[];

struct lp_difference {
    double medians[2];
    struct lp_shift shift; /* counts that need no rank test get a `p` of NAN */
    bool is_clear;         /* beyond what noise explains */
};

struct lp_total_change {
    enum lp_measure measure;
    struct lp_difference difference;
    enum lp_ruling ruling;
};

/* A function's cost is its own and that of the library code that it calls. */
struct lp_change {
    uint32_t function;
    struct lp_difference difference;
    bool has_cost[2];
    bool is_estimate; /* much of its cost may be another function's */
    uint32_t within;  /* the library function that has most of the change, or 0 */
    uint32_t under;   /* the one of several callers that has nearly all of it, or 0 */
};

/* The largest added cost first, the largest saving last; without what did not change. */
struct lp_changes {
    struct lp_change *items;
    size_t count, capacity;
};

struct lp_stack_change {
    double means[2]; /* of its own cost; unlike medians, they add up */
};

struct lp_comparison {
    /* The caller sets these, and adds as many runs to one side as to the other. */
    struct lp_side sides[2];
    bool by_instructions;
    struct lp_rules rules;
    char *const *libraries;
    /* All ids below are of `names`. */
    const struct lp_names *names;
    size_t runs;
    enum lp_ruling ruling;
    LP_ARRAY(struct lp_total_change) totals;
    struct lp_changes functions, coroutines;
    /* Those beyond the function threshold. Here a function that only one side has is part of its
     * caller, so that moving code into a new function neither fails nor hides. */
    struct lp_changes slower_functions;
    enum lp_ruling function_ruling;
    uint32_t suspect; /* of those that seem beyond it but may be noise, the costliest; or 0 */
    LP_ARRAY(struct lp_stack_change) stacks;  /* by stack */
    struct lp_allocation_changes allocations; /* they have no say in the ruling */
};

void lp_comparison_init(struct lp_comparison *comparison);

/* Whether more runs are unlikely to make NEW slower, or to clear it. Before lp_comparison_judge. */
bool lp_comparison_is_settled(struct lp_comparison *comparison);

/* Once, with at least one run on each side. Too few runs leave time undecided. */
void lp_comparison_judge(struct lp_comparison *comparison);

void lp_comparison_free(struct lp_comparison *comparison);

/* `amount` as a percentage of the base's median. What had no cost has changed by 100%. */
double lp_percent_of(const struct lp_difference *difference, double amount);

/* Whether the interval reaches a change that would count. */
bool lp_may_be_slower(const struct lp_difference *difference, const struct lp_rules *rules);

/* A time or a count, as the comparison's costs are. */
struct lp_figure lp_show_cost(const struct lp_comparison *comparison, double amount);

#endif
