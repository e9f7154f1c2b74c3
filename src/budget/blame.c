#include "src/budget/blame.h"

#include <string.h>

#include "src/report/match.h"
#include "src/report/request_wording.h"
#include "src/report/spots.h"
#include "src/report/wording.h"

#define FRAMES 4

static char *placed(struct lp_meter *meter, const char *before, uint32_t stack, const char *after) {
    if (!stack) return lp_copy("");
    char *label = lp_stack_label(&meter->report.model.names, &meter->report.lens, stack, FRAMES);
    char *text = lp_format("%s %s%s", before, label, after);
    free(label);
    return text;
}

char *lp_blame_stall(struct lp_meter *meter, const struct lp_finding *stall) {
    char *call = stall->call ? lp_short_call_label(stall->call, stall->target) : NULL;
    char *what = lp_format("%s%s, %s time%s, at",
                           call                         ? "Blocked in "
                           : stall->kind == LP_FOUND_GC ? "The collector held the thread"
                                                        : "A hog computed without yielding",
                           call ? call : "", lp_show_count(stall->tally.count).text,
                           stall->tally.count == 1 ? "" : "s");
    char *text = placed(meter, what, stall->stack,
                        lp_doubt_text(&meter->report.lens, stall->stack, stall->estimated));
    free(what);
    free(call);
    return text;
}

static char *blame_leak(struct lp_meter *meter, uint32_t stack) {
    const struct lp_finding *leak = meter->report.findings.list.items;
    while (leak->kind != LP_FOUND_LEAK || leak->stack != stack) leak++;
    char *cause = lp_finding_cause(&meter->report.lens, leak), *after = lp_format(" (%s)", cause);
    char *text =
        placed(meter, leak->woken ? "Most never ended, at" : "Most never woke at", stack, after);
    free(after);
    free(cause);
    return text;
}

static char *blame_start_up(struct lp_report *report) {
    const struct lp_start_up *start_up = lp_longest_start_up(&report->stalls);
    char *parts = lp_parts_text(&report->lens, &start_up->parts, start_up->duration_ns);
    char *text = lp_format("It was mostly %s", parts);
    free(parts);
    return text;
}

/* The stall that lies within the worst frame, if there is one. */
static char *blame_frame(struct lp_meter *meter) {
    const struct lp_latency *frames = lp_report_game_frames(&meter->report);
    uint64_t begin = frames->worst_end - LP_MIN(frames->max_ns, frames->worst_end);
    LP_EACH (stall, meter->lesser.list)
        if (lp_is_stall(stall) && stall->end > begin && stall->begin < frames->worst_end)
            return lp_blame_stall(meter, stall);
    return lp_format("The worst frame began at %s", lp_show_time(begin).text);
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

/* The worst finding of the task; or else what its slowest request did. */
static char *blame_latency(struct lp_report *report, const struct lp_handler *handler) {
    const struct lp_request *worst = handler->set.slowest.items;
    LP_EACH (slow, report->findings.list) {
        if (slow->kind != LP_FOUND_SLOW || slow->task != handler->function) continue;
        char *cause = lp_slow_cause(&report->lens, slow, FRAMES);
        char *text = lp_add_text(lp_slow_figures(&report->lens, slow), ": %s", cause);
        free(cause);
        return text;
    }
    struct lp_parts parts =
        lp_spending_parts(&worst->spending, &report->lens, &report->requests.sites);
    char *largest = lp_parts_text(&report->lens, &parts, worst->end - worst->begin);
    char *text = lp_format("The slowest request was mostly %s", largest);
    free(largest);
    lp_parts_free(&parts);
    return text;
}

char *lp_blame_amount(struct lp_meter *meter, const struct lp_measurement *reading,
                      enum lp_quantity quantity) {
    if (quantity == LP_P99_TIME) return blame_latency(&meter->report, reading->slowest);
    if (quantity == LP_FAILURES) return blame_failures(&meter->report);
    if (quantity == LP_START_UP_TIME) return blame_start_up(&meter->report);
    if (quantity == LP_GAME_FRAME_TIME) return blame_frame(meter);
    if (quantity == LP_LEAKED && reading->heaviest[quantity])
        return blame_leak(meter, reading->heaviest[quantity]);
    if (quantity == LP_PAUSE_TIME)
        return placed(meter, "The longest was set off at", reading->heaviest[quantity], "");
    if (quantity == LP_HEAP_SIZE)
        return placed(meter, "Most of what was live at the end came from",
                      reading->heaviest[quantity], "");
    uint32_t stack = reading->heaviest[quantity];
    bool is_cpu = quantity == LP_CPU_TIME || quantity == LP_CPU_PERCENT;
    return placed(
        meter, "The largest part is at", stack,
        lp_doubt_text(&meter->report.lens, stack, is_cpu && lp_meter_is_estimate(meter, stack)));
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

char *lp_blame_match(struct lp_meter *meter, const struct lp_entry *entry) {
    const struct lp_names *names = &meter->report.model.names;
    struct lp_entry as_function = {LP_OF_FUNCTIONS, entry->match};
    if (lp_meter_read(meter, &as_function).has_match)
        return lp_copy(
            "It is a function, but no coroutine's body or task: move the entry to \"functions\".");
    if (lp_meter_read(meter, &(struct lp_entry){LP_OF_COROUTINES, entry->match}).has_match)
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
