#include "src/compare/present.h"

#include <math.h>

#define MOST_COSTLIER 8
#define MOST_CHEAPER 4
#define LEAST_SHARE 0.02 /* of a list's largest change, for a row of the table */

static const char *const measure_names[] = {"time", "CPU time", "instructions"};

static double percent_changed(const struct lp_difference *difference) {
    return lp_percent_of(difference, difference->shift.estimate);
}

/* A small change in a count is real, and must not read as none. */
static struct lp_figure show_percent(double percent) {
    struct lp_figure figure = {"0%"};
    double size = fabs(percent);
    if (size > 0)
        snprintf(figure.text, sizeof figure.text, "%+.*f%%",
                 size < 0.01  ? 4
                 : size < 1   ? 2
                 : size < 100 ? 1
                              : 0,
                 percent);
    return figure;
}

static char *interval_of(const struct lp_comparison *comparison,
                         const struct lp_difference *difference) {
    const struct lp_shift *shift = &difference->shift;
    if (!isfinite(shift->low)) return lp_copy("-");
    if (comparison->by_instructions && shift->low == shift->high) return lp_copy("exact");
    return lp_format("%s to %s", show_percent(lp_percent_of(difference, shift->low)).text,
                     show_percent(lp_percent_of(difference, shift->high)).text);
}

static void add_headings(struct lp_table *table, const char *first, const char *const *last) {
    lp_table_add(table, first);
    lp_table_add(table, "BASE");
    lp_table_add(table, "NEW");
    for (; *last; last++) lp_table_add(table, *last);
}

static void add_medians(struct lp_table *table, const struct lp_comparison *comparison,
                        const struct lp_difference *difference) {
    for (int side = 0; side < 2; side++)
        lp_table_add(table, lp_show_cost(comparison, difference->medians[side]).text);
}

static void add_case(const struct lp_comparison *comparison, const struct lp_total_change *total,
                     const char *interval, struct lp_outcome *outcome) {
    const struct lp_difference *difference = &total->difference;
    if (total->ruling == LP_UNDECIDED) return;
    lp_outcome_case(outcome, total->ruling == LP_SLOWER ? LP_FAILED_GATE : LP_PASSED,
                    measure_names[total->measure], "%s to %s: %s (%s), with a threshold of %g%%",
                    lp_show_cost(comparison, difference->medians[LP_BASE]).text,
                    lp_show_cost(comparison, difference->medians[LP_NEW]).text,
                    show_percent(percent_changed(difference)).text, interval,
                    comparison->rules.threshold);
}

static void add_totals(const struct lp_comparison *comparison, struct lp_outcome *outcome) {
    struct lp_table *table = lp_outcome_table(outcome, "lrrrrl");
    bool is_ranked = !isnan(comparison->totals.items[0].difference.shift.p);
    char *heading =
        comparison->runs > 1 ? lp_format("MEDIAN OF %zu", comparison->runs) : lp_copy("TOTAL");
    char *bounds = is_ranked ? lp_format("%g%% INTERVAL", 100 - 100 * comparison->rules.risk / 2)
                             : lp_copy("RANGE");
    add_headings(table, heading, (const char *[]){"CHANGE", bounds, "VERDICT", NULL});
    LP_EACH (total, comparison->totals) {
        char *interval = interval_of(comparison, &total->difference);
        add_case(comparison, total, interval, outcome);
        lp_table_add(table, measure_names[total->measure]);
        add_medians(table, comparison, &total->difference);
        lp_table_add(table, show_percent(percent_changed(&total->difference)).text);
        lp_table_take(table, interval);
        lp_table_add(table, lp_ruling_names[total->ruling]);
    }
    free(bounds);
    free(heading);
}

static char *remark_on(const struct lp_names *names, const struct lp_change *change) {
    char *within = lp_function_row_label(names, change->within);
    const char *under = lp_function_name(names, change->under);
    bool is_remark = lp_function_of(names, change->within)->origin == LP_FROM_NOWHERE;
    char *text =
        lp_format("%s%s%s%s%s", change->within && !is_remark ? "in " : "",
                  change->within ? within : "", change->within && change->under ? ", " : "",
                  change->under ? "called by " : "", change->under ? under : "");
    free(within);
    return text;
}

static void add_row(struct lp_table *table, const struct lp_comparison *comparison,
                    const struct lp_change *change) {
    const struct lp_difference *difference = &change->difference;
    bool is_doubtful = !difference->is_clear;
    char *label = lp_function_row_label(comparison->names, change->function);
    lp_table_take(table, change->is_estimate ? lp_add_text(label, " (estimated)") : label);
    add_medians(table, comparison, difference);
    lp_table_take(table,
                  lp_format("%s%c%s", is_doubtful ? "~" : "",
                            difference->shift.estimate > 0 ? '+' : '-',
                            lp_show_cost(comparison, fabs(difference->shift.estimate)).text));
    lp_table_add(table, !change->has_cost[LP_BASE]  ? "added"
                        : !change->has_cost[LP_NEW] ? "removed"
                        : difference->medians[LP_BASE] > 0
                            ? show_percent(percent_changed(difference)).text
                            : "-");
}

static bool is_shown(const struct lp_changes *changes, size_t index) {
    double first = changes->items[0].difference.shift.estimate;
    double last = changes->items[changes->count - 1].difference.shift.estimate;
    double added = changes->items[index].difference.shift.estimate;
    if (index == 0 && added > 0) return true;
    return fabs(added) >= LEAST_SHARE * LP_MAX(first, -last) &&
           (added > 0 ? index < MOST_COSTLIER : index + MOST_CHEAPER >= changes->count);
}

static void add_changes(const struct lp_comparison *comparison, const struct lp_changes *changes,
                        const char *heading, struct lp_outcome *outcome) {
    bool shows_all = changes == &comparison->slower_functions, has_remarks = false;
    if (!changes->count) return;
    for (size_t i = 0; i < changes->count; i++)
        has_remarks |= (shows_all || is_shown(changes, i)) &&
                       (changes->items[i].within || changes->items[i].under);
    struct lp_table *table = lp_outcome_table(outcome, has_remarks ? "prrrrl" : "prrrr");
    add_headings(table, heading,
                 (const char *[]){"ADDED", "CHANGE", has_remarks ? "MOSTLY" : NULL, NULL});
    for (size_t i = 0; i < changes->count; i++) {
        const struct lp_change *change = &changes->items[i];
        if (!shows_all && !is_shown(changes, i)) continue;
        add_row(table, comparison, change);
        if (has_remarks) lp_table_take(table, remark_on(comparison->names, change));
        if (!change->difference.is_clear) lp_outcome_note(outcome, "~ may be noise.");
    }
}

static void add_allocation_row(struct lp_table *table, const struct lp_names *names,
                               const struct lp_allocation_change *change) {
    double base = change->bytes[LP_BASE], added = change->bytes[LP_NEW] - base;
    lp_table_take(table, lp_function_row_label(names, change->function));
    for (int side = 0; side < 2; side++)
        lp_table_add(table, change->bytes[side] > 0
                                ? lp_show_bytes((uint64_t)change->bytes[side]).text
                                : "-");
    lp_table_take(
        table, lp_format("%c%s", added > 0 ? '+' : '-', lp_show_bytes((uint64_t)fabs(added)).text));
    lp_table_add(table, base > 0 ? show_percent(100 * added / base).text : "-");
}

static void add_allocations(const struct lp_comparison *comparison, struct lp_outcome *outcome) {
    const struct lp_allocation_changes *changes = &comparison->allocations;
    if (!changes->count) return;
    struct lp_table *table = lp_outcome_table(outcome, "prrrr");
    add_headings(table, "ALLOCATED BY", (const char *[]){"ADDED", "CHANGE", NULL});
    for (size_t i = 0; i < changes->count; i++) {
        const double *bytes = changes->items[i].bytes;
        if (bytes[LP_NEW] > bytes[LP_BASE] ? i < MOST_COSTLIER : i + MOST_CHEAPER >= changes->count)
            add_allocation_row(table, comparison->names, &changes->items[i]);
    }
    double added = changes->items->bytes[LP_NEW] - changes->items->bytes[LP_BASE];
    if (added < 0) return;
    char *label = lp_function_row_label(comparison->names, changes->items->function);
    lp_outcome_note(outcome, "%s allocates %s more.", label, lp_show_bytes((uint64_t)added).text);
    free(label);
}

/* As ", in table.insert", or "". For the caller to free. */
static char *mostly_in(const struct lp_names *names, const struct lp_change *change) {
    char *remark = remark_on(names, &(struct lp_change){.within = change->within});
    char *text = lp_format("%s%s", !remark[0] ? "" : remark[0] == '(' ? " " : ", ", remark);
    free(remark);
    return text;
}

static char *growth_of(const struct lp_comparison *comparison, const struct lp_change *change) {
    const struct lp_difference *difference = &change->difference;
    char *label = lp_function_row_label(comparison->names, change->function);
    char *within = mostly_in(comparison->names, change);
    char *text = lp_format("%s went from %s to %s%s", label,
                           lp_show_cost(comparison, difference->medians[LP_BASE]).text,
                           lp_show_cost(comparison, difference->medians[LP_NEW]).text, within);
    free(within);
    free(label);
    return text;
}

static void note_suspect(const struct lp_comparison *comparison, struct lp_outcome *outcome) {
    if (!comparison->suspect) return;
    char *label = lp_function_row_label(comparison->names, comparison->suspect);
    lp_outcome_note(outcome,
                    "%s seems to be over --function-threshold in %s, but that may be noise. A "
                    "longer workload would tell.",
                    label, measure_names[comparison->totals.items->measure]);
    free(label);
}

static void add_function_case(const struct lp_comparison *comparison, struct lp_outcome *outcome) {
    const char *name =
        comparison->by_instructions ? "instructions by function" : "time by function";
    double threshold = comparison->rules.function_threshold;
    if (!isfinite(threshold) || comparison->function_ruling == LP_UNDECIDED) return;
    char *list = lp_copy("");
    LP_EACH (change, comparison->slower_functions) {
        char *growth = growth_of(comparison, change), *longer = lp_format("%s; %s", list, growth);
        free(growth);
        free(list);
        list = longer;
    }
    lp_outcome_case(outcome, list[0] ? LP_FAILED_GATE : LP_PASSED, name,
                    "%zu slower by more than %g%%%s", comparison->slower_functions.count, threshold,
                    list);
    free(list);
}

static void note_doubt(const struct lp_comparison *comparison, const char *advice,
                       struct lp_outcome *outcome) {
    double most = 0;
    LP_EACH (total, comparison->totals)
        if (lp_may_be_slower(&total->difference, &comparison->rules))
            most = LP_MAX(most, lp_percent_of(&total->difference, total->difference.shift.high));
    if (most > 0)
        lp_outcome_note(outcome,
                        "The runs vary too much to rule out a regression of up to %.1f%% in %s. %s "
                        "would narrow that.",
                        most, measure_names[comparison->totals.items->measure], advice);
}

char *lp_cause_of(const struct lp_comparison *comparison, bool is_slower) {
    const struct lp_changes *changes = &comparison->functions;
    if (!changes->count) return lp_copy("");
    const struct lp_change *change = &changes->items[is_slower ? 0 : changes->count - 1];
    if ((change->difference.shift.estimate > 0) != is_slower) return lp_copy("");
    char *label = lp_function_row_label(comparison->names, change->function);
    char *within = mostly_in(comparison->names, change);
    char *text = lp_format("; %s %s most%s", label, is_slower ? "added" : "saved", within);
    free(within);
    free(label);
    return text;
}

/* It names all that was checked, and no more. */
static void conclude_same(const struct lp_result *result, struct lp_outcome *outcome) {
    const struct lp_comparison *lead = lp_result_lead(result);
    char times[64] = "", functions[64] = "";
    note_doubt(lead,
               lead->by_instructions ? "More --runs" : "More --runs, or --count-instructions,",
               outcome);
    if (lead->by_instructions && result->timed.runs) {
        note_doubt(&result->timed, "Comparing by time, with more --runs,", outcome);
        snprintf(times, sizeof times, ", or %g%% in time", result->timed.rules.threshold);
    }
    if (isfinite(lead->rules.function_threshold))
        snprintf(functions, sizeof functions, "; no function is clearly over %g%% slower",
                 lead->rules.function_threshold);
    lp_outcome_conclude(outcome, LP_PASSED, "Same: no clear change of more than %g%% in %s%s%s.",
                        lead->rules.threshold, measure_names[lead->totals.items->measure], times,
                        functions);
}

static void conclude_by_function(const struct lp_comparison *comparison,
                                 struct lp_outcome *outcome) {
    const struct lp_changes *slower = &comparison->slower_functions;
    char *growth = growth_of(comparison, slower->items);
    lp_outcome_conclude(outcome, LP_FAILED_GATE,
                        "Slower: %zu function%s by more than %g%% in %s; %s.", slower->count,
                        slower->count == 1 ? "" : "s", comparison->rules.function_threshold,
                        measure_names[comparison->totals.items->measure], growth);
    free(growth);
}

static void conclude_change(const struct lp_comparison *comparison, struct lp_outcome *outcome) {
    bool is_slower = comparison->ruling == LP_SLOWER;
    LP_EACH (total, comparison->totals) {
        if (total->ruling != comparison->ruling) continue;
        char *cause = lp_cause_of(comparison, is_slower);
        lp_outcome_conclude(outcome, is_slower ? LP_FAILED_GATE : LP_PASSED, "%s: %s %s%s.",
                            is_slower ? "Slower" : "Faster", measure_names[total->measure],
                            show_percent(percent_changed(&total->difference)).text, cause);
        free(cause);
        return;
    }
    conclude_by_function(comparison, outcome);
}

void lp_result_present(const struct lp_result *result, struct lp_outcome *outcome) {
    const struct lp_comparison *lead = lp_result_lead(result);
    const struct lp_comparison *both[] = {&result->counted, &result->timed};
    for (size_t i = 0; i < LP_COUNT(both); i++) {
        if (!both[i]->runs) continue;
        add_totals(both[i], outcome);
        add_function_case(both[i], outcome);
        note_suspect(both[i], outcome);
    }
    add_changes(lead, &lead->slower_functions, "OVER THE THRESHOLD", outcome);
    add_changes(lead, &lead->functions, "FUNCTION", outcome);
    add_changes(lead, &lead->coroutines, "COROUTINE", outcome);
    add_allocations(lp_result_allocations(result), outcome);
    if (lead->ruling == LP_SAME)
        conclude_same(result, outcome);
    else if (lead->ruling != LP_UNDECIDED)
        conclude_change(lead, outcome);
}
