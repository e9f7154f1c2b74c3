/* report.c: luaprof report. */
#include "cli/io/input.h"
#include "cli/io/message.h"
#include "cli/options/options.h"

static int run(const struct lp_options *options) {
    struct lp_input input = lp_input_open(options->operands);
    struct lp_report report;
    lp_report_init(&report, lp_window_of(options), options->analysis);
    lp_input_check(&input, lp_replay(&input.recording, &report.model));
    lp_report_conclude(&report);
    if (options->json)
        lp_report_write_json(&report, stdout);
    else
        lp_report_write_summary(&report, lp_screen_of(stdout), stdout);
    lp_finish_output();
    lp_report_free(&report);
    lp_input_close(&input);
    return 0;
}

const struct lp_command lp_report_command = {
    "report",
    "[FILE]",
    "print the summary of a recording, or its full report as JSON",
    "Prints the summary of a recording, or of a window of it. FILE defaults to the newest "
    "recording in the current folder.",
    LP_REPORT_OPTIONS | LP_ANALYSE_OPTIONS | LP_WINDOW_OPTIONS,
    run};
