/* report.c: luaprof report. */
#include "cli/io/input.h"
#include "cli/io/message.h"
#include "cli/options/options.h"

#define DEFAULT_ROWS 20

/* --by or --native alone ask for the top. */
static struct lp_query query_of(const struct lp_options *options) {
    struct lp_query query = options->query;
    if (options->json && (query.question || query.by))
        lp_fail("%s is for the terminal, and does not go with --json, which has `functions`, "
                "`lines` and `native`",
                query.question ? lp_question_option(query.question) : "--by");
    if (query.question == LP_ASK_LINES && query.by && query.by != LP_BY_LINE)
        lp_fail("--lines always shows lines; leave out --by");
    if (!query.question && (query.by || options->analysis.detail))
        return (struct lp_query){LP_ASK_TOP, DEFAULT_ROWS, .by = query.by};
    return query;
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
        lp_report_write_summary(&report, lp_screen_of(stdout), stdout);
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
    "its CPU time went. FILE defaults to the newest recording in the current folder. For --callers "
    "and --lines, a GLOB matches a function's name, a file, or FILE:LINE. --by or --native alone "
    "list the top 20.",
    LP_REPORT_OPTIONS | LP_ANALYSE_OPTIONS | LP_WINDOW_OPTIONS,
    run};
