/* attach.c: luaprof attach. */
#include "cli/attach/attachment.h"
#include "cli/io/message.h"
#include "cli/live/live.h"
#include "cli/results/results.h"
#include "cli/serve/serve.h"
#include "src/base/text.h"
#include "src/record/writer.h"

struct attach_job {
    struct lp_attachment *attachment;
    struct lp_tick_loop loop;
    struct lp_results results;
    struct lp_live *live;
};

static void announce(const struct lp_attachment *attachment, const struct lp_options *options) {
    size_t count = lp_attachment_count(attachment);
    char *until = options->duration ? lp_format("for %s", lp_show_time(options->duration).text)
                                    : lp_copy("until Ctrl-C");
    if (options->name)
        lp_complain("recording every process named %s%s, %s", options->name,
                    count ? "" : " (none yet)", until);
    else if (count > 1 && !options->operands[1])
        lp_complain("recording %s (%d) and %zu of its descendants %s",
                    lp_attachment_name(attachment), lp_attachment_pid(attachment), count - 1,
                    until);
    else if (count > 1)
        lp_complain("recording %zu processes %s", count, until);
    else
        lp_complain("recording %s (%d) %s", lp_attachment_name(attachment),
                    lp_attachment_pid(attachment), until);
    free(until);
}

/* An earlier recording of the name is replaced only once there is a process to record. Returns
 * false if that fails. */
static bool keep_if_attached(struct attach_job *job) {
    return !lp_attachment_has_recorded(job->attachment) || lp_results_keep(&job->results);
}

static void keep_or_end(void *job, struct lp_round *round) {
    if (!keep_if_attached(job)) round->is_last = true;
}

static const char *subject(const struct lp_attachment *attachment,
                           const struct lp_options *options) {
    return options->name || options->operands[1] ? "the last of its processes"
                                                 : lp_attachment_name(attachment);
}

/* Returns whether the recording has its name. */
static bool record(struct attach_job *job, const struct lp_options *options) {
    struct lp_collector *collector = lp_attachment_collector(job->attachment);
    lp_results_begin(&job->results, options, collector, &job->loop);
    lp_recorder_flush(lp_collector_recorder(collector), 0); /* it must open once it has a name */
    if (!options->quiet) announce(job->attachment, options);
    lp_live_begin(job->live, collector, &job->results.recording);
    lp_serve_begin(&job->results.recording);
    if (!keep_if_attached(job)) return false;
    lp_tick_loop_add(&job->loop, (struct lp_chore){job, keep_or_end});
    lp_attachment_record(job->attachment, &job->loop, -1);
    if (lp_attachment_has_outlived(job->attachment) && !options->quiet)
        lp_complain("the recording ends because %s has ended", subject(job->attachment, options));
    if (lp_attachment_has_recorded(job->attachment)) return lp_results_keep(&job->results);
    lp_complain("no process named %s could be attached to", options->name);
    return false;
}

static int run(const struct lp_options *options) {
    struct attach_job job = {0};
    if (!options->operands[0] == !options->name)
        lp_fail("attach needs either process ids or --name, as in 'luaprof attach 1234'");
    if (options->name && options->no_children)
        lp_fail("--no-children is for process ids; --name takes every process of the name");
    job.live = lp_live_open(options, &job.loop);
    lp_serve_open(options, &job.loop);
    job.attachment = lp_attachment_new(options);
    bool opened = lp_results_open(&job.results, options, lp_attachment_name(job.attachment),
                                  lp_attachment_pid(job.attachment));
    if (!opened) {
        lp_results_close(&job.results);
        exit(LP_EXIT_USAGE);
    }
    bool kept =
        lp_attachment_begin(job.attachment, job.results.recording.fd) && record(&job, options);
    int error = lp_attachment_finish(job.attachment, &job.loop);
    lp_results_finish(&job.results, options, error);
    return kept && !error ? 0 : LP_EXIT_USAGE;
}

const struct lp_command lp_attach_command = {
    "attach",
    "PID... | --name COMM",
    "record programs that are running already",
    "Loads luaprof's library into running processes, and into their descendants that have a Lua, "
    "present and future. It records them until Ctrl-C, --duration or their end. Then it restores "
    "their code, writes NAME.luaprof and NAME.json, and prints a summary on standard error. "
    "Attaching and detaching each stop a process for a moment.",
    LP_RECORD_OPTIONS | LP_ATTACH_OPTIONS | LP_INJECT_OPTIONS | LP_FAMILY_OPTIONS |
        LP_ANALYSE_OPTIONS,
    run};
