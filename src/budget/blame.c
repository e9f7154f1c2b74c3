#include "src/budget/blame.h"

#include <string.h>

#include "src/budget/match.h"

#define FRAMES 4

static char *placed(struct lp_gauge *gauge, const char *before, uint32_t stack, const char *after) {
    if (!stack) return lp_copy("");
    char *label = lp_stack_label(&gauge->report.model.names, &gauge->report.lens, stack, FRAMES);
    char *text = lp_format("%s %s%s", before, label, after);
    free(label);
    return text;
}

char *lp_blame_stall(struct lp_gauge *gauge, const struct lp_finding *stall) {
    char *call = stall->call ? lp_short_call_label(stall->call, stall->target) : NULL;
    char *what =
        lp_format("%s%s, %s time%s, at", call ? "Blocked in " : "A hog computed without yielding",
                  call ? call : "", lp_show_count(stall->tally.count).text,
                  stall->tally.count == 1 ? "" : "s");
    char *text = placed(gauge, what, stall->stack, "");
    free(what);
    free(call);
    return text;
}

static char *blame_leak(struct lp_gauge *gauge, uint32_t stack) {
    bool is_confirmed = false;
    LP_EACH (finding, gauge->report.findings.list)
        is_confirmed |= finding->stack == stack && finding->confirmed;
    return placed(
        gauge, "Most never woke at", stack,
        is_confirmed
            ? ""
            : " (unconfirmed: if they only await Lua's collector, a longer run shows that)");
}

static char *blame_failures(const struct lp_report *report) {
    const struct lp_group_total *worst = NULL;
    LP_EACH (group, report->totals.groups)
        if (!worst || group->failed > worst->failed) worst = group;
    if (!worst) return lp_copy("");
    char *label = lp_function_label(&report->model.names, worst->body);
    char *text =
        lp_format("Errors ended %s of %s coroutines of %s", lp_show_count(worst->failed).text,
                  lp_show_count(worst->count).text, label);
    free(label);
    return text;
}

char *lp_blame_amount(struct lp_gauge *gauge, const struct lp_reading *reading,
                      enum lp_quantity quantity) {
    if (quantity == LP_FAILURES) return blame_failures(&gauge->report);
    if (quantity == LP_LEAKED) return blame_leak(gauge, reading->heaviest[quantity]);
    return placed(gauge, "The largest part is at", reading->heaviest[quantity], "");
}

/* "render" for "M.render", or "server.lua" for "server.lua:*". */
static uint32_t near_miss(const struct lp_names *names, const char *match) {
    char *glob = lp_format("*%s*", match);
    uint32_t function = (uint32_t)names->functions.count - 1;
    while (function && (lp_function_of(names, function)->origin == LP_FROM_NOWHERE ||
                        !lp_matches(glob, names, function)))
        function--;
    free(glob);
    return function;
}

char *lp_blame_match(struct lp_gauge *gauge, const struct lp_entry *entry) {
    const struct lp_names *names = &gauge->report.model.names;
    struct lp_entry as_function = {LP_OF_FUNCTIONS, entry->match};
    if (lp_gauge_read(gauge, &as_function).has_match)
        return lp_copy(
            "It is a function, but no coroutine's body or task: move the entry to \"functions\".");
    if (lp_gauge_read(gauge, &(struct lp_entry){LP_OF_COROUTINES, entry->match}).has_match)
        return lp_copy("It is a name that the program gave: move the entry to \"coroutines\".");
    uint32_t near = near_miss(names, entry->match);
    if (!near)
        return lp_copy("'luaprof report --json' lists the names. If it need not be seen in every "
                       "run, add \"optional\": true.");
    char *place = lp_place_label(names, near, lp_function_of(names, near)->defined);
    char *text =
        lp_function_of(names, near)->origin > LP_FROM_CHUNK
            ? lp_format("The nearest is \"%s\".", lp_function_name(names, near))
            : lp_format("The nearest is \"%s\", or \"%s\".", lp_function_name(names, near), place);
    free(place);
    return text;
}
