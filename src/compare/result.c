#include "src/compare/result.h"

#include "src/wire/stamp.h"

#define GROSS_FACTOR 2
#define GROSS_TIME (30 * LP_MS)

void lp_result_init(struct lp_result *result, bool by_instructions, struct lp_rules rules,
                    char *const *libraries) {
    lp_comparison_init(&result->counted);
    lp_comparison_init(&result->timed);
    result->by_instructions = by_instructions;
    result->counted.by_instructions = true;
    result->counted.rules = rules;
    result->timed.rules = by_instructions ? lp_wary_rules(rules) : rules;
    result->counted.libraries = result->timed.libraries = libraries;
}

void lp_result_free(struct lp_result *result) {
    lp_comparison_free(&result->counted);
    lp_comparison_free(&result->timed);
}

const struct lp_comparison *lp_result_lead(const struct lp_result *result) {
    bool is_worse = result->timed.runs && result->timed.ruling > result->counted.ruling;
    return !result->by_instructions || is_worse ? &result->timed : &result->counted;
}

const struct lp_comparison *lp_result_allocations(const struct lp_result *result) {
    return result->timed.runs ? &result->timed : &result->counted;
}

static bool has_grown(uint64_t base, uint64_t new) {
    return new > GROSS_FACTOR *base &&new > base + GROSS_TIME;
}

/* Counting inflates Lua's own time, which would drown that of C functions in the totals. */
bool lp_result_times_differ(const struct lp_result *result) {
    const struct lp_trial *base = result->timed.sides[LP_BASE].trials.items;
    const struct lp_trial *new = result->timed.sides[LP_NEW].trials.items;
    return has_grown(base->totals[LP_BY_TIME], new->totals[LP_BY_TIME]) ||
           has_grown(base->totals[LP_BY_CPU], new->totals[LP_BY_CPU]) ||
           has_grown(base->in_c_ns, new->in_c_ns);
}
