#include "src/report/summary_lines.h"

#include <string.h>

#include "src/base/text.h"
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
    char *stack = lp_stack_label(lens->names, lens, finding->stack, FINDING_FRAMES);
    char *place = stack[0] ? lp_format("%s%s", stack, doubt) : lp_copy("(no Lua stack)");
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

void lp_summarise_figures(struct lp_report *report, bool is_brief, struct lp_screen screen,
                          FILE *out) {
    struct {
        const char *label;
        char *text;
    } lines[] = {{"TURNS    ", is_brief ? NULL : lp_turns_text(report)},
                 {"FRAMES   ", lp_latency_text(lp_report_game_frames(report))},
                 {"START-UP ", is_brief ? NULL : lp_start_up_text(report)},
                 {"MODULES  ", is_brief ? NULL : lp_modules_text(&report->modules)},
                 {"COUNTERS ", counters_line(&report->annotations)},
                 {"LOG      ", log_line(&report->annotations)}};
    for (size_t i = 0, shown = 0; i < LP_COUNT(lines); i++) {
        if (!lines[i].text) continue;
        if (!shown++) fputc('\n', out);
        lp_print_styled(out, screen, LP_BOLD, lines[i].label);
        lp_print_cut(out, screen, INDENT, lines[i].text);
        free(lines[i].text);
    }
}
