/* report.c: luaprof report. */
#include <string.h>

#include "cli/io/input.h"
#include "cli/io/message.h"
#include "cli/results/advice.h"

#define DEFAULT_ROWS 20

static enum lp_memory_cost cost_of(const struct lp_options *options) {
    static const char *const names[] = {"cpu", "gc", "alloc", "live"};
    enum lp_memory_cost cost = 0;
    if (!options->weight) return cost;
    if (options->json)
        lp_fail("--weight is for the terminal, and does not go with --json, which has `gc` and "
                "`allocations`");
    while (cost < LP_COUNT(names) && strcmp(names[cost], options->weight) != 0) cost++;
    if (cost == LP_COUNT(names))
        lp_fail("--weight: '%s' is not cpu, gc, alloc or live", options->weight);
    if (cost && options->analysis.detail)
        lp_fail("only samples of CPU time have native frames; leave out --weight, or --native");
    return cost;
}

/* --by, --weight or --native alone ask for the top. */
static struct lp_query query_of(const struct lp_options *options) {
    struct lp_query query = options->query;
    query.cost = cost_of(options);
    if (options->json && (query.question || query.by))
        lp_fail("%s is for the terminal, and does not go with --json, which has `functions`, "
                "`lines` and `native`",
                query.question ? lp_question_option(query.question) : "--by");
    if (query.question == LP_ASK_LINES && query.by && query.by != LP_BY_LINE)
        lp_fail("--lines always shows lines; leave out --by");
    if (!query.question && (query.by || options->weight || options->analysis.detail))
        return (struct lp_query){LP_ASK_TOP, DEFAULT_ROWS, .by = query.by, .cost = query.cost};
    return query;
}

static void print_summary(struct lp_report *report, const struct lp_options *options,
                          const char *path) {
    struct lp_screen screen = lp_screen_of(stdout);
    lp_report_write_summary(report, screen, 1, stdout);
    lp_print_advice(report, options, lp_window_of(options), path, screen, stdout);
}

static int run(const struct lp_options *options) {
    struct lp_query query = query_of(options);
    char *problem = NULL;
    struct lp_input input = lp_input_open(options->operands);
    struct lp_report report;
    lp_report_init(&report, lp_window_of(options), options->analysis);
    lp_input_check(&input, lp_replay(&input.recording, &report.model));
    lp_report_conclude(&report);
    if (options->json)
        lp_report_write_json(&report, stdout);
    else if (query.question)
        problem = lp_report_write_answer(&report, query, lp_screen_of(stdout), stdout);
    else
        print_summary(&report, options, input.path);
    if (problem) lp_fail("%s", problem);
    lp_finish_output();
    lp_report_free(&report);
    lp_input_close(&input);
    return 0;
}

const struct lp_command lp_report_command = {
    "report",
    "[FILE]",
    "print a recording's summary, its hot functions and lines, or JSON",
    "Prints the summary of a recording, or of a window of it, or answers one question about where "
    "its CPU time or memory went. FILE defaults to the newest recording in the current folder. For "
    "--callers and --lines, a GLOB matches a function's name, a file, or FILE:LINE. --by, --weight "
    "or --native alone list the top 20.",
    LP_REPORT_OPTIONS | LP_ANALYSE_OPTIONS | LP_WINDOW_OPTIONS,
    run};
