/* attach.c: luaprof attach. */
#include "cli/attach/attachment.h"
#include "cli/io/message.h"
#include "cli/live/live.h"
#include "cli/results/results.h"
#include "src/base/text.h"
#include "src/record/writer.h"
#include "src/wire/stamp.h"

static void announce(const struct lp_attachment *attachment, const struct lp_options *options) {
    size_t count = lp_attachment_count(attachment);
    char *until = options->duration ? lp_format("for %s", lp_show_time(options->duration).text)
                                    : lp_copy("until Ctrl-C");
    if (options->name)
        lp_complain("recording every process named %s%s, %s", options->name,
                    count ? "" : " (none yet)", until);
    else if (count > 1)
        lp_complain("recording %zu processes %s", count, until);
    else
        lp_complain("recording %s (%d) %s", lp_attachment_name(attachment),
                    lp_attachment_pid(attachment), until);
    free(until);
}

/* An earlier recording of the name is replaced only once there is a process to record. Returns
 * whether this one has its name. */
static bool record(struct lp_attachment *attachment, struct lp_results *results,
                   struct lp_live *live, const struct lp_options *options) {
    struct lp_collector *collector = lp_attachment_collector(attachment);
    uint64_t end =
        options->duration ? lp_clock_ns(CLOCK_MONOTONIC) + options->duration : UINT64_MAX;
    lp_results_begin(results, options, collector);
    lp_recorder_flush(lp_collector_recorder(collector), 0); /* it must open once it has a name */
    if (!options->quiet) announce(attachment, options);
    lp_live_begin(live, collector, &results->recording);
    do {
        if (lp_attachment_has_recorded(attachment) && !lp_results_keep(results)) return false;
        lp_results_step(results);
        lp_live_step(live);
    } while (lp_clock_ns(CLOCK_MONOTONIC) < end && !lp_collector_error(collector) &&
             lp_attachment_step(attachment, end, -1));
    if (lp_attachment_has_recorded(attachment)) return lp_results_keep(results);
    lp_complain("no process named %s could be attached to", options->name);
    return false;
}

static int run(const struct lp_options *options) {
    struct lp_results results;
    if (!options->operands[0] == !options->name)
        lp_fail("attach needs either process ids or --name, as in 'luaprof attach 1234'");
    struct lp_live *live = lp_live_open(options);
    struct lp_attachment *attachment = lp_attachment_new(options);
    bool opened = lp_results_open(&results, options, lp_attachment_name(attachment),
                                  lp_attachment_pid(attachment));
    if (!opened) {
        lp_results_close(&results);
        exit(LP_EXIT_USAGE);
    }
    bool kept = lp_attachment_begin(attachment, results.recording.fd) &&
                record(attachment, &results, live, options);
    lp_live_stop(live);
    int error = lp_attachment_finish(attachment);
    lp_live_end(live, NULL);
    lp_results_finish(&results, options, error);
    return kept && !error ? 0 : LP_EXIT_USAGE;
}

const struct lp_command lp_attach_command = {
    "attach",
    "PID... | --name COMM",
    "record programs that are running already",
    "Loads luaprof's library into running processes, and records them until Ctrl-C, --duration or "
    "their end. Then it restores their code, writes NAME.luaprof and NAME.json, and prints a "
    "summary "
    "on standard error. Attaching and detaching each stop a process for a moment.",
    LP_RECORD_OPTIONS | LP_ATTACH_OPTIONS | LP_INJECT_OPTIONS | LP_ANALYSE_OPTIONS,
    run};
