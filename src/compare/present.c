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
                    comparison->threshold);
}

static void add_totals(const struct lp_comparison *comparison, struct lp_outcome *outcome) {
    struct lp_table *table = lp_outcome_table(outcome, "lrrrrl");
    bool is_ranked = !isnan(comparison->totals.items[0].difference.shift.p);
    char *heading =
        comparison->runs > 1 ? lp_format("MEDIAN OF %zu", comparison->runs) : lp_copy("TOTAL");
    add_headings(table, heading,
                 (const char *[]){"CHANGE", is_ranked ? "99% INTERVAL" : "RANGE", "VERDICT", NULL});
    LP_EACH (total, comparison->totals) {
        char *interval = interval_of(comparison, &total->difference);
        add_case(comparison, total, interval, outcome);
        lp_table_add(table, measure_names[total->measure]);
        add_medians(table, comparison, &total->difference);
        lp_table_add(table, show_percent(percent_changed(&total->difference)).text);
        lp_table_take(table, interval);
        lp_table_add(table, lp_ruling_names[total->ruling]);
    }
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
    lp_table_take(table, lp_function_row_label(comparison->names, change->function));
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
                        struct lp_outcome *outcome) {
    bool of_functions = changes == &comparison->functions, has_remarks = false;
    if (!changes->count) return;
    for (size_t i = 0; i < changes->count; i++)
        has_remarks |=
            is_shown(changes, i) && (changes->items[i].within || changes->items[i].under);
    struct lp_table *table = lp_outcome_table(outcome, has_remarks ? "lrrrrl" : "lrrrr");
    add_headings(table, of_functions ? "FUNCTION" : "COROUTINE",
                 (const char *[]){"ADDED", "CHANGE", has_remarks ? "MOSTLY" : NULL, NULL});
    for (size_t i = 0; i < changes->count; i++) {
        const struct lp_change *change = &changes->items[i];
        if (!is_shown(changes, i)) continue;
        add_row(table, comparison, change);
        if (has_remarks) lp_table_take(table, remark_on(comparison->names, change));
        if (!change->difference.is_clear) lp_outcome_note(outcome, "~ may be noise.");
    }
}

static void note_doubt(const struct lp_comparison *comparison, struct lp_outcome *outcome) {
    double most = 0;
    LP_EACH (total, comparison->totals)
        most = LP_MAX(most, lp_percent_of(&total->difference, total->difference.shift.high));
    if (most > comparison->threshold)
        lp_outcome_note(outcome,
                        "The runs vary too much to rule out a regression of up to %.1f%%. More "
                        "--runs%s would narrow that.",
                        most, comparison->by_instructions ? "" : ", or --count-instructions,");
}

/* The function with the largest change in the verdict's direction, as the end of a sentence. */
static char *cause_of(const struct lp_comparison *comparison) {
    const struct lp_changes *changes = &comparison->functions;
    bool is_slower = comparison->ruling == LP_SLOWER;
    if (!changes->count) return lp_copy("");
    const struct lp_change *change = &changes->items[is_slower ? 0 : changes->count - 1];
    if ((change->difference.shift.estimate > 0) != is_slower) return lp_copy("");
    char *label = lp_function_row_label(comparison->names, change->function);
    char *text = lp_format("; %s %s most", label, is_slower ? "added" : "saved");
    free(label);
    return text;
}

static void conclude(const struct lp_comparison *comparison, struct lp_outcome *outcome) {
    if (comparison->ruling == LP_SAME) {
        note_doubt(comparison, outcome);
        lp_outcome_conclude(outcome, LP_PASSED, "Same: no clear change of more than %g%% in %s.",
                            comparison->threshold,
                            measure_names[comparison->totals.items->measure]);
        return;
    }
    const struct lp_total_change *total = comparison->totals.items;
    while (total->ruling != comparison->ruling) total++;
    bool is_slower = total->ruling == LP_SLOWER;
    char *cause = cause_of(comparison);
    lp_outcome_conclude(outcome, is_slower ? LP_FAILED_GATE : LP_PASSED, "%s: %s %s%s.",
                        is_slower ? "Slower" : "Faster", measure_names[total->measure],
                        show_percent(percent_changed(&total->difference)).text, cause);
    free(cause);
}

void lp_comparison_present(const struct lp_comparison *comparison, struct lp_outcome *outcome) {
    add_totals(comparison, outcome);
    add_changes(comparison, &comparison->functions, outcome);
    add_changes(comparison, &comparison->coroutines, outcome);
    if (comparison->ruling != LP_UNDECIDED) conclude(comparison, outcome);
}
