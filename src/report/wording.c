#include "src/report/wording.h"

#include <string.h>

#include "src/base/text.h"
#include "src/report/memory_wording.h"
#include "src/report/request_wording.h"
#include "src/report/spots.h"
#include "src/wire/stamp.h"

#define LARGE 10 /* one part in so many */
#define MOST_MODULES 4
#define NOTABLE (10 * LP_MS) /* of start-up, or of all modules */

/* The verdict */

static bool has_hooks(const struct lp_run *run) {
    LP_EACH (runtime, run->runtimes)
        if (runtime->route) return true;
    return false;
}

/* A figure below the verdict may be longer than any hold. */
static char *explain_lag(char *text, const struct lp_report *report) {
    const struct lp_latency *frames = lp_report_game_frames(report);
    uint64_t threshold = report->stalls.rules.threshold;
    uint64_t turn =
        report->stalls.loops.count ? report->stalls.loops.items->figures.turns.max_ns : 0;
    bool is_frame = frames->max_ns > lp_percentile(frames, 50) + threshold;
    if (!is_frame && turn <= threshold) return text;
    return lp_add_text(text,
                       " The longest %s, %s, held no stall: it was made of several shorter pieces, "
                       "or of waiting for a CPU.",
                       is_frame ? "frame" : "turn",
                       lp_show_time(is_frame ? frames->max_ns : turn).text);
}

static char *mention_aftermath(char *text, const struct lp_report *report) {
    uint64_t longest = 0;
    LP_EACH (loop, report->stalls.loops) longest = LP_MAX(longest, loop->figures.unjudged_ns);
    if (!longest) return text;
    return lp_add_text(text, " %s of Lua after a loop's last wait was not judged.",
                       lp_show_time(longest).text);
}

struct counts {
    uint64_t stalls, blocking_places, leaked;
};

static struct counts count_findings(const struct lp_findings *findings) {
    struct counts counts = {0};
    LP_EACH (finding, findings->list) {
        if (finding->kind == LP_FOUND_LEAK) counts.leaked += finding->tally.count;
        if (lp_is_stall(finding)) counts.stalls += finding->tally.count;
        counts.blocking_places += finding->kind == LP_FOUND_BLOCKED && finding->share > 0;
    }
    return counts;
}

static char *append_count(char *text, uint64_t count, const char *noun) {
    return lp_add_text(text, "%s %s%s", count ? lp_show_count(count).text : "no", noun,
                       count > 1 ? "s" : "");
}

static char *append_stalls(char *text, const struct lp_report *report, struct counts counts) {
    const struct lp_start_up *start_up = lp_longest_start_up(&report->stalls);
    uint64_t threshold = report->stalls.rules.threshold;
    if (counts.blocking_places)
        text = lp_add_text(append_count(text, counts.blocking_places, "call"),
                           " that often block%s, ", counts.blocking_places > 1 ? "" : "s");
    return lp_add_text(
        append_count(text, counts.stalls, "stall"), " over %s%s", lp_show_time(threshold).text,
        !counts.stalls && start_up && start_up->duration_ns > threshold ? " after start-up" : "");
}

static char *stalls_and_leaks(const struct lp_report *report) {
    const struct lp_run *run = &report->model.run;
    struct counts counts = count_findings(&report->findings);
    bool has_stalls = lp_stalls_were_judged(&report->stalls), has_leaks = has_hooks(run);
    if (!run->runtimes.count) return lp_copy("Saw no Lua, so stalls and leaks were not judged.");
    if (!has_stalls && !has_leaks)
        return lp_copy("Saw no loop, and could not follow coroutines, so stalls and leaks were not "
                       "judged.");
    char *text = lp_copy("Found ");
    if (has_stalls)
        text = lp_add_text(append_stalls(text, report, counts), "%s", has_leaks ? ", and " : "");
    if (has_leaks) text = append_count(text, counts.leaked, "leaked coroutine");
    text = lp_add_text(text, "%s%s.", run->lost || run->blind_spot ? ", in what was recorded" : "",
                       !has_stalls  ? "; no event loop or tasks, so stalls were not judged"
                       : !has_leaks ? "; coroutines could not be followed, so leaks were not judged"
                                    : "");
    return has_stalls && !counts.stalls ? mention_aftermath(explain_lag(text, report), report)
                                        : text;
}

static char *mention_errors(char *text, const struct lp_report *report) {
    uint64_t count = 0;
    LP_EACH (finding, report->findings.list)
        if (finding->kind == LP_FOUND_ERROR) count += finding->tally.count;
    if (!count) return text;
    return lp_add_text(append_count(lp_add_text(text, " "), count, "coroutine"), " failed.");
}

char *lp_verdict_text(const struct lp_report *report) {
    char *memory = lp_memory_verdict(report), *requests = lp_requests_verdict(&report->findings);
    char *text =
        lp_add_text(mention_errors(stalls_and_leaks(report), report), "%s%s", requests, memory);
    free(requests);
    free(memory);
    return text;
}

/* Findings */

static char *leak_figures(const struct lp_finding *leak) {
    const char *what = 2 * leak->woken > leak->tally.count ? "never ended" : "never woke";
    struct lp_figure count = lp_show_count(leak->tally.count);
    if (leak->per_second < 10)
        return lp_format("%s %s, +%.2g/s", count.text, what, leak->per_second);
    return lp_format("%s %s, +%s/s", count.text, what,
                     lp_show_count((uint64_t)leak->per_second).text);
}

char *lp_finding_figures(const struct lp_finding *finding) {
    struct lp_tally tally = finding->tally;
    if (finding->kind == LP_FOUND_LEAK) return leak_figures(finding);
    if (finding->kind == LP_FOUND_SLOW) return lp_slow_figures(NULL, finding);
    if (finding->kind == LP_FOUND_STUCK) return lp_stuck_figures(finding);
    if (finding->kind == LP_FOUND_ERROR)
        return lp_format("%s failed%s", lp_show_count(tally.count).text,
                         finding->messages_differ ? ", messages differ" : "");
    if (lp_is_about_memory(finding) && !lp_is_stall(finding)) return lp_memory_figures(finding);
    if (tally.count == 1)
        return lp_format("once, %s%s", lp_show_time(tally.total_ns).text,
                         finding->is_ongoing ? " so far" : "");
    return lp_format("%s times, %s, worst %s%s", lp_show_count(tally.count).text,
                     lp_show_time(tally.total_ns).text, lp_show_time(tally.max_ns).text,
                     finding->is_ongoing ? " so far" : "");
}

static char *leak_cause(const struct lp_finding *leak) {
    char *text = lp_format("%s started in %s, %s ended", lp_show_count(leak->started).text,
                           lp_show_time(leak->span_ns).text,
                           leak->ended ? lp_show_count(leak->ended).text : "none");
    if (leak->confirmed) return text;
    return lp_add_text(text, "; unconfirmed: %s",
                       leak->may_time_out ? "a long timeout would look the same"
                                          : "they may await the collector");
}

static char *call_text(const char *call, const char *target, uint64_t count) {
    char *label = call[0] ? lp_short_call_label(call, target) : lp_copy("unnamed waits");
    char *text = count > 1 && call[0] ? lp_format("%s × %s", lp_show_count(count).text, label)
                                      : lp_copy(label);
    free(label);
    return text;
}

char *lp_finding_cause(struct lp_lens *lens, const struct lp_finding *finding) {
    if (finding->kind == LP_FOUND_LEAK) return leak_cause(finding);
    if (finding->kind == LP_FOUND_SLOW) return lp_slow_cause(lens, finding, 1);
    if (finding->kind == LP_FOUND_STUCK) return lp_stuck_cause(finding);
    if (finding->message) return lp_message_label(lens, finding->stack, finding->message);
    if (lp_is_about_memory(finding)) return lp_memory_cause(lens, finding);
    if (finding->share > 0)
        return lp_add_text(call_text(finding->call, finding->target, 1),
                           ", %.0f%% of the loop's time", 100 * finding->share);
    if (finding->kind == LP_FOUND_BLOCKED)
        return call_text(finding->call, finding->target, finding->parts.items->count);
    if (lp_lead_frame(lens, finding->stack) == finding->stack)
        return lp_copy("computed without yielding");
    uint32_t innermost = lp_frame_of(lens->names, finding->stack)->function;
    return lp_format("computed without yielding, in %s", lp_function_name(lens->names, innermost));
}

/* Parts */

char *lp_part_text(struct lp_lens *lens, const struct lp_part *part) {
    char *place = lp_stack_label(lens->names, lens, part->stack, 1);
    char *text = lp_copy(lp_show_time(part->total_ns).text);
    if (part->kind == LP_PART_WAIT) {
        char *call = call_text(part->call, part->target, part->count);
        text = lp_add_text(text, " %s", call);
        free(call);
    } else if (part->kind == LP_PART_SUSPENDED) {
        text = lp_add_text(text, " suspended");
    } else if (part->kind == LP_PART_RUNNABLE && part->count) {
        text = lp_add_text(text, " %s", part->stack ? "behind other work" : "preempted or queued");
    } else {
        text = lp_add_text(text, " %s",
                           part->kind == LP_PART_CPU  ? "CPU"
                           : part->kind == LP_PART_GC ? "collecting"
                                                      : "preempted");
    }
    if (place[0])
        text = lp_add_text(text, " %s%s%s", strcmp(place, LP_OUTSIDE_LUA) == 0 ? "" : "in ", place,
                           lp_doubt_text(lens, part->stack, part->estimated));
    free(place);
    return text;
}

size_t lp_large_parts(const struct lp_parts *parts, uint64_t whole_ns) {
    size_t count = 0;
    LP_EACH (part, *parts) count += part->total_ns >= whole_ns / LARGE;
    return count;
}

char *lp_parts_text(struct lp_lens *lens, const struct lp_parts *parts, uint64_t whole_ns) {
    char *text = lp_copy("");
    size_t count = LP_MIN(LP_MAX(lp_large_parts(parts, whole_ns), 1), parts->count);
    for (size_t i = 0; i < count; i++) {
        char *part = lp_part_text(lens, &parts->items[i]);
        text = lp_add_text(text, "%s%s", i ? " · " : "", part);
        free(part);
    }
    return text;
}

/* Figures */

char *lp_latency_text(const struct lp_latency *latency) {
    if (!latency->count) return NULL;
    return lp_format(
        "%s · median %s · 99th percentile %s · worst %s, at %s", lp_show_count(latency->count).text,
        lp_show_time(lp_percentile(latency, 50)).text,
        lp_show_time(lp_percentile(latency, 99)).text, lp_show_time(latency->max_ns).text,
        lp_show_time(latency->worst_end - LP_MIN(latency->max_ns, latency->worst_end)).text);
}

/* Frames say the same of a loop that has them. */
char *lp_turns_text(const struct lp_report *report) {
    const struct lp_loop *worst = report->stalls.loops.items;
    if (!report->stalls.loops.count || !worst->figures.has_loop ||
        lp_report_game_frames(report)->count)
        return NULL;
    return lp_latency_text(&worst->figures.turns);
}

char *lp_start_up_text(struct lp_report *report) {
    const struct lp_start_up *start_up = lp_longest_start_up(&report->stalls);
    if (!start_up || start_up->duration_ns < NOTABLE) return NULL;
    char *parts = lp_parts_text(&report->lens, &start_up->parts, start_up->duration_ns);
    char *line = lp_format("%s: %s", lp_show_time(start_up->duration_ns).text, parts);
    free(parts);
    return line;
}

static int by_self_time(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_module *)a)->self_ns,
                         ((const struct lp_module *)b)->self_ns);
}

/* By their own time, or the one that loads all the others would always lead. */
char *lp_modules_text(const struct lp_modules *modules) {
    LP_ARRAY(struct lp_module) sorted = {0};
    uint64_t sum = 0;
    char *line = NULL;
    LP_EACH (module, modules->list) sum += (*LP_APPEND(sorted) = *module).self_ns;
    LP_SORT(sorted, by_self_time);
    for (size_t i = 0; sum >= NOTABLE && i < LP_MIN(sorted.count, MOST_MODULES); i++)
        if (!i || 100 * sorted.items[i].self_ns >= sum)
            line = lp_add_text(line, "%s%s %s", i ? " · " : "", sorted.items[i].name,
                               lp_show_time(sorted.items[i].self_ns).text);
    free(sorted.items);
    return line;
}
