#include "src/report/summary_lines.h"

#include <string.h>

#include "src/base/text.h"
#include "src/report/memory_wording.h"
#include "src/report/request_wording.h"
#include "src/report/spots.h"
#include "src/report/wording.h"

#define INDENT 9
#define FINDING_FRAMES 4
#define MOST_COUNTERS 6

static void print_indented(FILE *out, struct lp_screen screen, char *text) {
    fprintf(out, "%*s", INDENT, "");
    lp_print_cut(out, screen, INDENT, text);
    free(text);
}

/* Findings */

static char *place_of(struct lp_lens *lens, const struct lp_finding *finding) {
    const char *doubt = lp_doubt_text(lens, finding->stack, finding->estimated);
    if (finding->kind == LP_FOUND_GROWTH && !finding->stack)
        return lp_copy("(no line, since allocations were not sampled)");
    char *stack = lp_stack_label(lens->names, lens, finding->stack, FINDING_FRAMES);
    char *place = stack[0] ? lp_format("%s%s", stack, doubt) : lp_copy("(no Lua stack)");
    free(stack);
    return place;
}

static void print_slow(struct lp_lens *lens, const struct lp_finding *slow, struct lp_screen screen,
                       FILE *out) {
    char *figures = lp_slow_figures(lens, slow);
    lp_print_styled(out, screen, LP_YELLOW, "SLOW     ");
    lp_print_cut(out, screen, INDENT, figures);
    free(figures);
    for (unsigned frames = FINDING_FRAMES;; frames--) {
        char *cause = lp_slow_cause(lens, slow, frames);
        if (frames == 1 || INDENT + strlen(cause) <= screen.width) {
            print_indented(out, screen, cause);
            return;
        }
        free(cause);
    }
}

/* The cause of a leak or an error is long and its place may be short, so there the two change
 * lines. */
static void print_finding(struct lp_lens *lens, const struct lp_finding *finding,
                          struct lp_screen screen, FILE *out) {
    char label[INDENT + 1];
    snprintf(label, sizeof label, "%-*s", INDENT, lp_finding_kind_label(finding->kind));
    bool is_leak = finding->kind == LP_FOUND_LEAK, swaps = is_leak || finding->message;
    char *figures = lp_finding_figures(finding), *place = place_of(lens, finding);
    char *cause = lp_finding_cause(lens, finding);
    char *line = lp_format("%-28s   %s", figures, swaps ? place : cause);
    bool has_place = swaps && INDENT + strlen(line) <= screen.width;
    lp_print_styled(out, screen, is_leak || finding->kind == LP_FOUND_GROWTH ? LP_YELLOW : LP_RED,
                    label);
    lp_print_cut(out, screen, INDENT, swaps && !has_place ? figures : line);
    if (!has_place) print_indented(out, screen, lp_copy(place));
    if (finding->message) print_indented(out, screen, lp_copy(cause));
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

static void print_allocators(struct lp_report *report, struct lp_screen screen, FILE *out) {
    char *text = lp_allocators_text(report, screen.width - INDENT);
    if (text) print_indented(out, screen, text);
}

void lp_summarise_findings(struct lp_report *report, size_t rows, struct lp_screen screen,
                           FILE *out) {
    size_t all = report->findings.list.count;
    char *verdict = lp_verdict_text(report), note[80];
    rows = LP_MIN(all, rows);
    lp_print_wrapped(out, screen, 0, verdict);
    free(verdict);
    if (rows) fputc('\n', out);
    for (size_t i = 0, collectors = 0; i < rows; i++) {
        const struct lp_finding *finding = &report->findings.list.items[i];
        (finding->kind == LP_FOUND_SLOW ? print_slow : print_finding)(&report->lens, finding,
                                                                      screen, out);
        if (finding->kind == LP_FOUND_GC && !finding->other_processes && !collectors++)
            print_allocators(report, screen, out);
    }
    if (rows == all) return;
    snprintf(note, sizeof note, "and %s more, which `luaprof report --json` lists",
             lp_show_count(all - rows).text);
    lp_print_styled(out, screen, LP_FAINT, note);
    fputc('\n', out);
}

/* Figures. Each of these gives NULL if it has nothing to say. */

static char *counters_line(const struct lp_annotations *annotations) {
    char *line = NULL;
    size_t shown = 0;
    LP_EACH (counter, annotations->counters) {
        if (lp_counter_is_heap(counter->name) || shown++ >= MOST_COUNTERS) continue;
        char *longer = lp_format("%s%s%s %.10g", line ? line : "", line ? " · " : "", counter->name,
                                 counter->last);
        free(line);
        line = longer;
    }
    return line;
}

static char *log_line(const struct lp_annotations *annotations) {
    uint64_t count = annotations->log.count + annotations->log_dropped;
    if (!annotations->log.count) return NULL;
    const char *last = annotations->log.items[annotations->log.count - 1].text;
    return count == 1 ? lp_copy(last)
                      : lp_format("%s lines, the last: %s", lp_show_count(count).text, last);
}

/* A finding about memory names its own lines. */
static char *allocators_line(struct lp_report *report, struct lp_screen screen) {
    char *figures = lp_memory_text(report);
    bool is_wanted = figures && report->trends.allocators.count && !lp_has_memory_finding(report);
    free(figures);
    return is_wanted ? lp_allocators_text(report, screen.width - INDENT) : NULL;
}

void lp_summarise_figures(struct lp_report *report, bool is_brief, struct lp_screen screen,
                          FILE *out) {
    struct {
        const char *label;
        char *text;
        bool wraps;
    } lines[] = {
        {"TURNS    ", is_brief ? NULL : lp_turns_text(report)},
        {"FRAMES   ", lp_latency_text(lp_report_game_frames(report))},
        {"START-UP ", is_brief ? NULL : lp_start_up_text(report)},
        {"MODULES  ", is_brief ? NULL : lp_modules_text(&report->modules)},
        {"MEMORY   ", is_brief ? NULL : lp_memory_text(report)},
        {"         ", is_brief ? NULL : allocators_line(report, screen)},
        {"JIT      ", is_brief ? NULL : lp_jit_share_text(&report->jit, report->functions.cpu_ns)},
        {"NO JIT   ", lp_jit_abort_text(&report->jit, report->functions.cpu_ns), true},
        {"COUNTERS ", counters_line(&report->annotations)},
        {"LOG      ", log_line(&report->annotations)}};
    for (size_t i = 0, shown = 0; i < LP_COUNT(lines); i++) {
        if (!lines[i].text) continue;
        if (!shown++) fputc('\n', out);
        lp_print_styled(out, screen, LP_BOLD, lines[i].label);
        (lines[i].wraps ? lp_print_wrapped : lp_print_cut)(out, screen, INDENT, lines[i].text);
        free(lines[i].text);
    }
}
