#include "src/report/summary_lines.h"

#include <string.h>

#include "src/base/text.h"
#include "src/report/wording.h"
#include "src/wire/stamp.h"

#define INDENT 9
#define FINDING_FRAMES 4
#define MOST_COUNTERS 6
#define MOST_MODULES 4
#define NOTABLE (10 * LP_MS) /* of start-up, or of all modules */

static void print_indented(FILE *out, struct lp_screen screen, char *text) {
    fprintf(out, "%*s", INDENT, "");
    lp_print_cut(out, screen, INDENT, text);
    free(text);
}

/* Findings */

static char *place_of(struct lp_lens *lens, const struct lp_finding *finding) {
    bool estimated = finding->estimated && lp_lead_frame(lens, finding->stack) == finding->stack;
    char *stack = lp_stack_label(lens->names, lens, finding->stack, FINDING_FRAMES);
    char *place = stack[0] ? lp_format("%s%s", stack, estimated ? " (estimated)" : "")
                           : lp_copy("(no Lua stack)");
    free(stack);
    return place;
}

/* A leak's cause is long and its place may be short, so there the two change lines. */
static void print_finding(struct lp_lens *lens, const struct lp_finding *finding,
                          struct lp_screen screen, FILE *out) {
    static const char *const labels[] = {"BLOCKED  ", "HOG      ", "LEAK     "};
    bool is_leak = finding->kind == LP_FOUND_LEAK;
    char *figures = lp_finding_figures(finding), *place = place_of(lens, finding);
    char *cause = lp_finding_cause(lens, finding);
    char *line = lp_format("%-28s   %s", figures, is_leak ? place : cause);
    bool has_place = is_leak && INDENT + strlen(line) <= screen.width;
    lp_print_styled(out, screen, is_leak ? LP_YELLOW : LP_RED, labels[finding->kind]);
    lp_print_cut(out, screen, INDENT, is_leak && !has_place ? figures : line);
    if (!has_place) print_indented(out, screen, lp_copy(place));
    if (is_leak) {
        fprintf(out, "%*s", INDENT, "");
        lp_print_wrapped(out, screen, INDENT, cause);
    }
    if (lp_large_parts(&finding->parts, finding->tally.max_ns) > 1)
        print_indented(out, screen, lp_parts_text(lens, &finding->parts, finding->tally.max_ns));
    free(line);
    free(cause);
    free(place);
    free(figures);
}

void lp_summarise_findings(struct lp_report *report, size_t rows, struct lp_screen screen,
                           FILE *out) {
    size_t all = report->findings.list.count;
    char *verdict = lp_verdict_text(report), note[80];
    rows = LP_MIN(all, rows);
    lp_print_wrapped(out, screen, 0, verdict);
    free(verdict);
    if (rows) fputc('\n', out);
    for (size_t i = 0; i < rows; i++)
        print_finding(&report->lens, &report->findings.list.items[i], screen, out);
    if (rows == all) return;
    snprintf(note, sizeof note, "and %s more, which `luaprof report --json` lists",
             lp_show_count(all - rows).text);
    lp_print_styled(out, screen, LP_FAINT, note);
    fputc('\n', out);
}

/* Figures. Each of these gives NULL if it has nothing to say. */

static char *latency_text(const struct lp_latency *latency) {
    if (!latency->count) return NULL;
    return lp_format(
        "%s · median %s · 99th percentile %s · worst %s, at %s",
        lp_show_count(latency->count).text, lp_show_time(lp_percentile(latency, 50)).text,
        lp_show_time(lp_percentile(latency, 99)).text, lp_show_time(latency->max_ns).text,
        lp_show_time(latency->worst_end - LP_MIN(latency->max_ns, latency->worst_end)).text);
}

/* Frames say the same of a loop that has them. */
static char *turns_line(const struct lp_report *report) {
    const struct lp_loop *worst = report->stalls.loops.items;
    if (!report->stalls.loops.count || !worst->figures.has_loop || lp_report_frames(report)->count)
        return NULL;
    return latency_text(&worst->figures.turns);
}

static char *start_up_line(struct lp_report *report) {
    const struct lp_start_up *start_up = lp_longest_start_up(&report->stalls);
    if (!start_up || start_up->duration_ns < NOTABLE) return NULL;
    char *parts = lp_parts_text(&report->lens, &start_up->parts, start_up->duration_ns);
    char *line = lp_format("%s: %s", lp_show_time(start_up->duration_ns).text, parts);
    free(parts);
    return line;
}

static char *add_item(char *line, const char *name, const char *figure) {
    char *longer = lp_format("%s%s%s %s", line ? line : "", line ? " · " : "", name, figure);
    free(line);
    return longer;
}

static int by_self_time(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_module *)a)->self_ns,
                         ((const struct lp_module *)b)->self_ns);
}

/* By their own time, or the one that loads all the others would always lead. */
static char *modules_line(const struct lp_modules *modules) {
    LP_ARRAY(struct lp_module) sorted = {0};
    uint64_t sum = 0;
    char *line = NULL;
    LP_EACH (module, modules->list) sum += (*LP_APPEND(sorted) = *module).self_ns;
    LP_SORT(sorted, by_self_time);
    for (size_t i = 0; sum >= NOTABLE && i < LP_MIN(sorted.count, MOST_MODULES); i++)
        if (!i || 100 * sorted.items[i].self_ns >= sum)
            line = add_item(line, sorted.items[i].name, lp_show_time(sorted.items[i].self_ns).text);
    free(sorted.items);
    return line;
}

static char *counters_line(const struct lp_marks *marks) {
    char *line = NULL, figure[32];
    size_t shown = 0;
    LP_EACH (counter, marks->counters) {
        if (lp_counter_is_heap(counter->name) || shown++ >= MOST_COUNTERS) continue;
        snprintf(figure, sizeof figure, "%.10g", counter->last);
        line = add_item(line, counter->name, figure);
    }
    return line;
}

static char *log_line(const struct lp_marks *marks) {
    uint64_t count = marks->log.count + marks->log_dropped;
    if (!marks->log.count) return NULL;
    const char *last = marks->log.items[marks->log.count - 1].text;
    return count == 1 ? lp_copy(last)
                      : lp_format("%s lines, the last: %s", lp_show_count(count).text, last);
}

void lp_summarise_figures(struct lp_report *report, bool is_brief, struct lp_screen screen,
                          FILE *out) {
    struct {
        const char *label;
        char *text;
    } lines[] = {{"TURNS    ", is_brief ? NULL : turns_line(report)},
                 {"FRAMES   ", latency_text(lp_report_frames(report))},
                 {"START-UP ", is_brief ? NULL : start_up_line(report)},
                 {"MODULES  ", is_brief ? NULL : modules_line(&report->modules)},
                 {"COUNTERS ", counters_line(&report->marks)},
                 {"LOG      ", log_line(&report->marks)}};
    for (size_t i = 0, shown = 0; i < LP_COUNT(lines); i++) {
        if (!lines[i].text) continue;
        if (!shown++) fputc('\n', out);
        lp_print_styled(out, screen, LP_BOLD, lines[i].label);
        lp_print_cut(out, screen, INDENT, lines[i].text);
        free(lines[i].text);
    }
}
