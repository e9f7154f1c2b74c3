#include <math.h>

#include "src/compare/present.h"

static const char *const measure_keys[] = {"time", "cpu", "instructions"};

static cJSON *add_object(cJSON *parent, const char *key) {
    return lp_json_add(parent, key, cJSON_CreateObject());
}

static void add_number(cJSON *item, const char *key, int decimals, double value) {
    char text[400];
    snprintf(text, sizeof text, "%.*f", decimals, value);
    lp_json_add(item, key, isfinite(value) ? cJSON_CreateRaw(text) : cJSON_CreateNull());
}

static void add_percent(cJSON *item, const char *key, const struct lp_difference *difference,
                        double amount) {
    add_number(item, key, 6, isfinite(amount) ? lp_percent_of(difference, amount) : amount);
}

static void add_difference(cJSON *item, const struct lp_difference *difference) {
    add_percent(item, "change_percent", difference, difference->shift.estimate);
    add_percent(item, "low_percent", difference, difference->shift.low);
    add_percent(item, "high_percent", difference, difference->shift.high);
    add_number(item, "base", 0, difference->medians[LP_BASE]);
    add_number(item, "new", 0, difference->medians[LP_NEW]);
    add_number(item, "added", 0, difference->shift.estimate);
    lp_json_add(item, "p", cJSON_CreateNumber(difference->shift.p));
    lp_json_add(item, "significant", cJSON_CreateBool(difference->is_clear));
}

static void add_function(cJSON *item, const char *key, const struct lp_names *names, uint32_t id) {
    lp_json_add(item, key, lp_function_json(names, id, lp_function_of(names, id)->defined));
}

static void add_changes(cJSON *list, const char *key, const struct lp_names *names,
                        const struct lp_changes *changes) {
    LP_EACH (change, *changes) {
        cJSON *item = add_object(list, NULL);
        add_function(item, key, names, change->function);
        add_difference(item, &change->difference);
        lp_json_text(item, "status",
                     !change->has_cost[LP_BASE]  ? "added"
                     : !change->has_cost[LP_NEW] ? "removed"
                                                 : "changed");
        if (change->is_estimate) lp_json_add(item, "estimated", cJSON_CreateTrue());
        if (change->within) add_function(item, "mostly_in", names, change->within);
        if (change->under) add_function(item, "mostly_called_by", names, change->under);
    }
}

static void add_allocations(cJSON *root, const struct lp_comparison *comparison) {
    bool is_known = comparison->allocations.is_known;
    cJSON *list =
        lp_json_add(root, "allocations", is_known ? cJSON_CreateArray() : cJSON_CreateNull());
    LP_EACH (change, comparison->allocations) {
        cJSON *item = add_object(list, NULL);
        add_function(item, "function", comparison->names, change->function);
        add_number(item, "base", 0, change->bytes[LP_BASE]);
        add_number(item, "new", 0, change->bytes[LP_NEW]);
        add_number(item, "added", 0, change->bytes[LP_NEW] - change->bytes[LP_BASE]);
        add_number(item, "base_samples", 0, change->samples[LP_BASE]);
        add_number(item, "new_samples", 0, change->samples[LP_NEW]);
    }
}

static void add_total(cJSON *item, const struct lp_comparison *comparison,
                      const struct lp_total_change *total) {
    lp_json_text(item, "verdict", lp_ruling_names[total->ruling]);
    lp_json_add(item, "threshold_percent", cJSON_CreateNumber(comparison->rules.threshold));
    add_difference(item, &total->difference);
    for (int side = 0; side < 2; side++) {
        cJSON *runs = lp_json_add(item, side ? "new_runs" : "base_runs", cJSON_CreateArray());
        LP_EACH (trial, comparison->sides[side].trials)
            lp_json_integer(runs, NULL, trial->totals[total->measure]);
    }
}

static void add_totals(cJSON *totals, const struct lp_comparison *comparison) {
    LP_EACH (total, comparison->totals)
        add_total(add_object(totals, measure_keys[total->measure]), comparison, total);
}

void lp_result_write_json(const struct lp_result *result, const struct lp_outcome *outcome,
                          FILE *out) {
    const struct lp_comparison *comparison = lp_result_lead(result);
    enum lp_ruling ruling = outcome->verdict == LP_NO_VERDICT ? LP_UNDECIDED : comparison->ruling;
    double function_threshold = result->counted.rules.function_threshold;
    cJSON *root = lp_must(cJSON_CreateObject());
    lp_json_text(root, "verdict", lp_ruling_names[ruling]);
    lp_json_text(root, "reason", outcome->headline);
    lp_json_text(root, "by", comparison->by_instructions ? "instructions" : "time");
    lp_json_integer(root, "runs", comparison->runs);
    lp_json_add(root, "threshold_percent", cJSON_CreateNumber(result->counted.rules.threshold));
    lp_json_add(root, "function_threshold_percent",
                isfinite(function_threshold) ? cJSON_CreateNumber(function_threshold)
                                             : cJSON_CreateNull());
    cJSON *totals = add_object(root, "totals");
    add_totals(totals, &result->counted);
    add_totals(totals, &result->timed);
    add_changes(lp_json_add(root, "slower_functions", cJSON_CreateArray()), "function",
                comparison->names, &comparison->slower_functions);
    add_changes(lp_json_add(root, "functions", cJSON_CreateArray()), "function", comparison->names,
                &comparison->functions);
    add_changes(lp_json_add(root, "coroutines", cJSON_CreateArray()), "body", comparison->names,
                &comparison->coroutines);
    add_allocations(root, lp_result_allocations(result));
    cJSON *notes = lp_json_add(root, "notes", cJSON_CreateArray());
    LP_EACH (note, outcome->notes)
        if (**note != '~') lp_json_text(notes, NULL, *note);
    lp_json_write_line(out, root);
}
