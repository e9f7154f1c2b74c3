#include "src/compare/comparison.h"

#include <math.h>

#include "src/wire/stamp.h"

#define USUAL_RISK 0.02
#define WARY_RISK 0.002
#define SETTLING_RISK 0.1 /* of the interval that must stay below the threshold to end the runs */
#define WARY_THRESHOLD 10
#define WARY_FUNCTION_THRESHOLD 25
#define WARY_LEAST (3 * LP_MS) /* more than starting one more process takes */

/* Of the whole, what a function must add to be slower by itself. */
#define LEAST_SHARE_OF_COUNT 0.001
#define LEAST_SHARE_OF_TIME 0.01

#define BOTH_SIDES (1 << LP_BASE | 1 << LP_NEW)

const char *const lp_ruling_names[] = {"same", "faster", "slower", "none"};

/* A value for each run of each side. */
struct series {
    double *values[2];
    struct lp_amount sum;
};

struct judge {
    struct lp_comparison *comparison;
    struct lp_rank_test test;
    struct lp_lens lens;
    uint8_t *sides_of; /* if set, by function: a bit for each side in whose stacks it is */
};

struct lp_rules lp_usual_rules(double threshold, double function_threshold) {
    return (struct lp_rules){USUAL_RISK, threshold, function_threshold};
}

struct lp_rules lp_wary_rules(struct lp_rules usual) {
    return (struct lp_rules){WARY_RISK, LP_MAX(usual.threshold, WARY_THRESHOLD),
                             LP_MAX(usual.function_threshold, WARY_FUNCTION_THRESHOLD), WARY_LEAST};
}

void lp_comparison_init(struct lp_comparison *comparison) {
    *comparison = (struct lp_comparison){.ruling = LP_UNDECIDED};
    lp_side_init(&comparison->sides[LP_BASE]);
    lp_side_init(&comparison->sides[LP_NEW]);
    comparison->names = &comparison->sides[LP_NEW].names;
}

void lp_comparison_free(struct lp_comparison *comparison) {
    lp_side_free(&comparison->sides[LP_BASE]);
    lp_side_free(&comparison->sides[LP_NEW]);
    free(comparison->totals.items);
    free(comparison->functions.items);
    free(comparison->coroutines.items);
    free(comparison->slower_functions.items);
    free(comparison->stacks.items);
    free(comparison->allocations.items);
}

double lp_percent_of(const struct lp_difference *difference, double amount) {
    if (difference->medians[LP_BASE] > 0) return 100 * amount / difference->medians[LP_BASE];
    return 100 * ((amount > 0) - (amount < 0));
}

struct lp_figure lp_show_cost(const struct lp_comparison *comparison, double amount) {
    return (comparison->by_instructions ? lp_show_count : lp_show_time)((uint64_t)(amount + 0.5));
}

static struct series new_series(size_t runs) {
    double *values = lp_alloc(2 * runs * sizeof *values);
    return (struct series){{values, values + runs}};
}

/* Counts vary little or not at all, so a few runs bound them: any run of one side against any of
 * the other, with the wider side's range to spare. */
static void bound_by_ranges(struct lp_shift *shift, struct series series, size_t runs) {
    double least[] = {INFINITY, INFINITY}, most[] = {0, 0};
    for (int side = 0; side < 2; side++)
        for (size_t run = 0; run < runs; run++) {
            least[side] = LP_MIN(least[side], series.values[side][run]);
            most[side] = LP_MAX(most[side], series.values[side][run]);
        }
    double spare = LP_MAX(most[LP_BASE] - least[LP_BASE], most[LP_NEW] - least[LP_NEW]);
    if (spare > 0 && isfinite(shift->low)) return; /* they vary, and the rank test has its say */
    shift->low = least[LP_NEW] - most[LP_BASE] - spare;
    shift->high = most[LP_NEW] - least[LP_BASE] + spare;
    shift->p = NAN;
}

static struct lp_difference difference_of(const struct judge *judge, struct series series,
                                          double risk) {
    size_t runs = judge->test.runs;
    const double *base = series.values[LP_BASE], *new = series.values[LP_NEW];
    struct lp_difference difference = {{lp_median(base, runs), lp_median(new, runs)},
                                       lp_rank_shift(&judge->test, base, new, risk)};
    if (judge->comparison->by_instructions) bound_by_ranges(&difference.shift, series, runs);
    difference.is_clear = difference.shift.low > 0 || difference.shift.high < 0;
    return difference;
}

static bool is_large(const struct lp_difference *difference, double amount, double threshold,
                     double least) {
    return amount > least && 100 * amount > threshold * difference->medians[LP_BASE];
}

bool lp_may_be_slower(const struct lp_difference *difference, const struct lp_rules *rules) {
    return is_large(difference, difference->shift.high, rules->threshold, rules->least);
}

static enum lp_ruling ruling_of(const struct lp_difference *difference,
                                const struct lp_rules *rules) {
    double added = difference->shift.estimate;
    if (!isfinite(difference->shift.low)) return LP_UNDECIDED;
    if (!difference->is_clear || !is_large(difference, fabs(added), rules->threshold, rules->least))
        return LP_SAME;
    return added > 0 ? LP_SLOWER : LP_FASTER;
}

static struct lp_total_change total_of(const struct judge *judge, enum lp_measure measure,
                                       double risk) {
    const struct lp_comparison *comparison = judge->comparison;
    struct series series = new_series(judge->test.runs);
    for (int side = 0; side < 2; side++)
        for (size_t run = 0; run < judge->test.runs; run++)
            series.values[side][run] =
                (double)comparison->sides[side].trials.items[run].totals[measure];
    struct lp_total_change total = {measure, difference_of(judge, series, risk)};
    total.ruling = ruling_of(&total.difference, &comparison->rules);
    free(series.values[LP_BASE]);
    return total;
}

/* The worse ruling stands: a gain in one total does not excuse a loss in the other. */
static void judge_total(const struct judge *judge, enum lp_measure measure) {
    struct lp_total_change total = total_of(judge, measure, judge->comparison->rules.risk / 2);
    judge->comparison->ruling = LP_MAX(judge->comparison->ruling, total.ruling);
    *LP_APPEND(judge->comparison->totals) = total;
}

/* Functions are many and noisy, so a threshold for them takes all the runs that there are. */
bool lp_comparison_is_settled(struct lp_comparison *comparison) {
    struct judge judge = {comparison, lp_rank_test_new(comparison->sides[LP_NEW].trials.count)};
    bool is_slower = false, is_open = isfinite(comparison->rules.function_threshold);
    for (enum lp_measure measure = LP_BY_TIME; measure <= LP_BY_CPU; measure++) {
        struct lp_total_change likely = total_of(&judge, measure, SETTLING_RISK);
        is_slower |= total_of(&judge, measure, comparison->rules.risk / 2).ruling == LP_SLOWER;
        is_open |= lp_may_be_slower(&likely.difference, &comparison->rules);
    }
    lp_rank_test_free(&judge.test);
    return is_slower || !is_open;
}

static uint32_t function_at(const struct judge *judge, uint32_t stack) {
    return lp_frame_of(judge->lens.names, stack)->function;
}

/* The frame that is charged with a stack's cost. */
static uint32_t lead_of(struct judge *judge, uint32_t stack) {
    uint32_t lead = lp_lead_frame(&judge->lens, stack);
    while (judge->sides_of && lead && judge->sides_of[function_at(judge, lead)] != BOTH_SIDES)
        lead = lp_lead_frame(&judge->lens, lp_frame_of(judge->lens.names, lead)->caller);
    return lead;
}

struct table {
    struct series *items; /* by function; with no values if it has no cost */
    size_t count, capacity, rows;
};

static struct table tabulate(struct judge *judge, bool of_bodies) {
    struct table table = {0};
    size_t runs = judge->test.runs;
    for (int side = 0; side < 2; side++)
        for (size_t run = 0; run < runs; run++) {
            const struct lp_trial *trial = &judge->comparison->sides[side].trials.items[run];
            LP_EACH (cost, *(of_bodies ? &trial->bodies : &trial->stacks)) {
                uint32_t function =
                    of_bodies ? cost->id : function_at(judge, lead_of(judge, cost->id));
                struct series *series = LP_AT(table, function);
                if (!series->values[LP_BASE]) *series = new_series(runs), table.rows++;
                series->values[side][run] += (double)cost->amount;
                series->sum.all += cost->amount;
                series->sum.estimated += cost->estimated;
            }
        }
    return table;
}

static int by_added_cost(const void *left, const void *right) {
    const struct lp_change *a = left, *b = right;
    double first = a->difference.shift.estimate, second = b->difference.shift.estimate;
    return first != second ? LP_DESCENDING(first, second) : LP_DESCENDING(b->function, a->function);
}

/* Frees the table. */
static struct lp_changes list_changes(const struct judge *judge, struct table table, double risk) {
    struct lp_changes changes = {0};
    LP_EACH (series, table) {
        if (!series->values[LP_BASE]) continue;
        struct lp_change change = {(uint32_t)(series - table.items),
                                   difference_of(judge, *series, risk / (double)table.rows)};
        change.is_estimate = lp_is_estimate(series->sum);
        for (int side = 0; side < 2; side++)
            for (size_t run = 0; run < judge->test.runs; run++)
                change.has_cost[side] |= series->values[side][run] > 0;
        if (change.difference.shift.estimate != 0) *LP_APPEND(changes) = change;
        free(series->values[LP_BASE]);
    }
    free(table.items);
    LP_SORT(changes, by_added_cost);
    return changes;
}

static void average_stacks(struct lp_comparison *comparison) {
    (void)LP_AT(comparison->stacks, comparison->names->stacks.count - 1);
    for (int side = 0; side < 2; side++)
        LP_EACH (trial, comparison->sides[side].trials)
            LP_EACH (cost, trial->stacks)
                comparison->stacks.items[cost->id].means[side] +=
                    (double)cost->amount / (double)comparison->runs;
}

/* The part of a function's change that goes with another function: a callee, or a caller. */
struct part {
    uint32_t function, other;
    double change;
};

struct parts {
    struct part *items;
    size_t count, capacity;
    struct lp_map numbers;
};

static void add_part(struct parts *parts, struct part part) {
    uint64_t key = lp_pair(part.function, part.other);
    uint32_t number = lp_map_get(&parts->numbers, key);
    if (number) {
        parts->items[number - 1].change += part.change;
        return;
    }
    *LP_APPEND(*parts) = part;
    lp_map_put(&parts->numbers, key, (uint32_t)parts->count);
}

/* The frame next to `lead` in the direction of `stack`, which is `lead` itself or a callee of it.
 */
static uint32_t callee_towards(const struct judge *judge, uint32_t lead, uint32_t stack) {
    if (stack == lead) return 0;
    while (lp_frame_of(judge->lens.names, stack)->caller != lead)
        stack = lp_frame_of(judge->lens.names, stack)->caller;
    return function_at(judge, stack);
}

static uint32_t caller_of(struct judge *judge, uint32_t lead) {
    uint32_t function = function_at(judge, lead);
    while (lead && function_at(judge, lead) == function)
        lead = lead_of(judge, lp_frame_of(judge->lens.names, lead)->caller);
    return function_at(judge, lead);
}

static struct parts parts_of(struct judge *judge, bool by_caller) {
    struct parts parts = {0};
    for (uint32_t stack = 1; stack < judge->comparison->stacks.count; stack++) {
        const double *means = judge->comparison->stacks.items[stack].means;
        if (means[LP_BASE] + means[LP_NEW] == 0) continue;
        uint32_t lead = lead_of(judge, stack);
        uint32_t other = by_caller ? caller_of(judge, lead) : callee_towards(judge, lead, stack);
        add_part(&parts,
                 (struct part){function_at(judge, lead), other, means[LP_NEW] - means[LP_BASE]});
    }
    lp_map_free(&parts.numbers);
    return parts;
}

static void explain(struct judge *judge, struct lp_changes *changes, bool by_caller) {
    struct parts parts = parts_of(judge, by_caller);
    struct whole {
        double change;
        uint32_t parts, other;
    } *wholes = lp_alloc(judge->lens.names->functions.count * sizeof *wholes);
    LP_EACH (part, parts) {
        wholes[part->function].change += fabs(part->change);
        wholes[part->function].parts++;
    }
    LP_EACH (part, parts) {
        struct whole *whole = &wholes[part->function];
        if (fabs(part->change) > (by_caller ? 0.75 : 0.5) * whole->change &&
            (!by_caller || whole->parts > 1))
            whole->other = part->other;
    }
    LP_EACH (change, *changes)
        *(by_caller ? &change->under : &change->within) = wholes[change->function].other;
    free(wholes);
    free(parts.items);
}

static uint8_t *find_sides(const struct judge *judge) {
    uint8_t *sides_of = lp_alloc(judge->lens.names->functions.count);
    for (uint32_t stack = 1; stack < judge->comparison->stacks.count; stack++) {
        const double *means = judge->comparison->stacks.items[stack].means;
        uint8_t sides = (means[LP_BASE] > 0) << LP_BASE | (means[LP_NEW] > 0) << LP_NEW;
        for (uint32_t at = stack; sides && at; at = lp_frame_of(judge->lens.names, at)->caller)
            sides_of[function_at(judge, at)] |= sides;
    }
    return sides_of;
}

static double least_for_function(const struct lp_comparison *comparison) {
    double share = comparison->by_instructions ? LEAST_SHARE_OF_COUNT : LEAST_SHARE_OF_TIME;
    return LP_MAX(comparison->rules.least,
                  share * comparison->totals.items->difference.medians[LP_BASE]);
}

/* Each row takes a share of the risk, so those that cannot fail go first. */
static void drop_minor_rows(const struct judge *judge, struct table *table, double least) {
    for (uint32_t function = 0; function < table->count; function++) {
        struct series *series = &table->items[function];
        if (!series->values[LP_BASE]) continue;
        double cost = LP_MAX(lp_median(series->values[LP_BASE], judge->test.runs),
                             lp_median(series->values[LP_NEW], judge->test.runs));
        if (cost > least && function &&
            lp_function_of(judge->lens.names, function)->origin != LP_FROM_NOWHERE)
            continue;
        free(series->values[LP_BASE]);
        *series = (struct series){0};
        table->rows--;
    }
}

/* A function that seems slower, in too few runs for any test, is not passed. */
static void judge_functions(struct judge *judge) {
    struct lp_comparison *comparison = judge->comparison;
    double threshold = comparison->rules.function_threshold, least = least_for_function(comparison);
    bool is_open = false;
    judge->sides_of = find_sides(judge);
    struct table table = tabulate(judge, false);
    drop_minor_rows(judge, &table, least);
    struct lp_changes changes = list_changes(judge, table, comparison->rules.risk);
    struct lp_changes *slower = &comparison->slower_functions;
    LP_EACH (change, changes) {
        const struct lp_difference *difference = &change->difference;
        if (!is_large(difference, difference->shift.estimate, threshold, least)) continue;
        if (difference->is_clear) *LP_APPEND(*slower) = *change;
        if (!difference->is_clear && !comparison->suspect) comparison->suspect = change->function;
        is_open |= !isfinite(difference->shift.low);
    }
    explain(judge, slower, false);
    explain(judge, slower, true);
    comparison->function_ruling = slower->count ? LP_SLOWER : is_open ? LP_UNDECIDED : LP_SAME;
    if (comparison->ruling != LP_SLOWER)
        comparison->ruling = LP_MAX(comparison->ruling, comparison->function_ruling);
    free(changes.items);
    free(judge->sides_of);
}

void lp_comparison_judge(struct lp_comparison *comparison) {
    comparison->runs = comparison->sides[LP_NEW].trials.count;
    comparison->ruling = LP_SAME;
    lp_side_translate(&comparison->sides[LP_BASE], &comparison->sides[LP_NEW]);
    struct judge judge = {
        comparison, lp_rank_test_new(comparison->runs), {comparison->names, comparison->libraries}};
    judge_total(&judge, comparison->by_instructions ? LP_BY_INSTRUCTIONS : LP_BY_TIME);
    if (!comparison->by_instructions) judge_total(&judge, LP_BY_CPU);
    comparison->functions = list_changes(&judge, tabulate(&judge, false), USUAL_RISK);
    comparison->coroutines = list_changes(&judge, tabulate(&judge, true), USUAL_RISK);
    comparison->allocations =
        lp_compare_allocations(comparison->sides, &judge.lens, comparison->rules.threshold);
    average_stacks(comparison);
    explain(&judge, &comparison->functions, false);
    explain(&judge, &comparison->functions, true);
    if (isfinite(comparison->rules.function_threshold)) judge_functions(&judge);
    lp_rank_test_free(&judge.test);
    free(judge.lens.verdicts.items);
}
