/* check.c: luaprof check. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/destination.h"
#include "cli/io/message.h"
#include "cli/launch/trial.h"
#include "cli/results/gate.h"
#include "cli/results/results.h"
#include "src/base/load.h"
#include "src/budget/draft.h"
#include "src/budget/judge.h"
#include "src/gate/soundness.h"

#define LARGEST_BUDGET (1u << 20)
#define MOST_DRAFTS 8

struct check {
    struct lp_options options;
    struct lp_budget budget;
    struct lp_outcome outcome;
    struct lp_input input;
    char *recording, *statemap; /* the files that the run is to leave; else NULL */
    bool is_misnamed;           /* an entry matches nothing */
};

static void check_usage(const struct lp_options *options) {
    char *const *operands = options->operands;
    if (!options->budget == !options->write_budget)
        lp_fail(
            "check needs either --budget FILE or --write-budget FILE; see 'luaprof check --help'");
    if (options->workload && options->workload != operands)
        lp_fail("check takes a recording or a command, not both: '%s' stands before --",
                operands[0]);
    if (options->workload && !operands[0]) lp_fail("check needs a command after --");
    if (options->workload) return;
    if (operands[0] && operands[1])
        lp_fail("check takes one recording; to run a command, put -- before '%s'", operands[0]);
    if (options->output || options->duration || options->keep_last || lp_wants_saves(options))
        lp_fail("-o, --duration, --keep-last, --save-on-stall and --save-on-slow are for a "
                "command after --, not for a recording");
}

static void read_budget(const char *path, struct lp_budget *budget) {
    size_t size;
    char *text = lp_load_file(path, LARGEST_BUDGET, &size);
    if (!text && errno == EFBIG)
        lp_fail("the budget %s: it is larger than %u MB", path, LARGEST_BUDGET >> 20);
    if (!text) lp_fail("cannot read the budget %s: %s", path, strerror(errno));
    char *problem = lp_budget_read(budget, text, size);
    if (problem) lp_fail("the budget %s: %s", path, problem);
    free(text);
}

static int stem_length(const char *recording) {
    return (int)(strlen(recording) - strlen(LP_RECORDING_SUFFIX));
}

/* No file may take another's place: "-o budget" would write its statemap to budget.json. */
static void prepare_files(struct check *check) {
    const struct lp_options *options = &check->options;
    const char *budget = options->budget ? options->budget : options->write_budget;
    if (!options->workload) check->input = lp_input_open(options->operands);
    if (options->workload && (options->output || options->keep_last || lp_wants_saves(options))) {
        check->recording = lp_results_path(options, options->workload[0], getpid());
        check->statemap =
            lp_format("%.*s" LP_STATEMAP_SUFFIX, stem_length(check->recording), check->recording);
        lp_destination_try(check->recording, (const char *[]){budget, NULL});
        lp_destination_try(check->statemap, (const char *[]){budget, NULL});
    }
    const char *files[] = {budget, options->workload ? check->recording : check->input.path,
                           check->statemap, NULL};
    lp_destination_try(options->write_budget, files + 1);
    lp_gate_prepare(options, files);
    if (options->workload) lp_gate_spare_command(options, options->workload);
}

/* Returns whether there is a recording; if not, the outcome says why. */
static bool record(struct check *check, const struct lp_options *options, struct lp_input *input) {
    struct lp_trial_setup setup = {options->workload, .keeps_files = check->recording};
    char *failure = lp_trial_run(options, setup, input);
    if (failure) lp_outcome_refuse(&check->outcome, failure);
    return !failure;
}

/* Returns whether the recording allows a verdict. Either way the meter is for lp_meter_free. */
static bool measure(struct check *check, struct lp_input *input, struct lp_meter *meter) {
    const struct lp_run *run = &meter->report.model.run;
    lp_meter_init(meter, check->options.analysis,
                  check->budget.entries.count ? lp_stall_limit(&check->budget) : 0);
    lp_input_check(input, lp_replay(&input->recording, &meter->report.model));
    lp_gate_spare_sources(&check->options, &meter->report.model);
    lp_report_conclude(&meter->report);
    LP_EACH (warning, run->warnings) lp_outcome_note(&check->outcome, "%s", *warning);
    if (input->recording.origin)
        lp_outcome_note(&check->outcome,
                        "The recording lacks the first %s of the run; only the rest is judged.",
                        lp_show_time(input->recording.origin).text);
    char *reason = lp_unsound(run);
    if (!reason && check->options.write_budget && run->counts_instructions)
        reason = lp_uncounted(run);
    if (reason) lp_outcome_refuse(&check->outcome, reason);
    return !reason;
}

static void judge_with_second_run(struct check *check, struct lp_meter *counted) {
    struct lp_options options = check->options;
    struct lp_input input;
    struct lp_meter timed;
    char *name = check->recording
                     ? lp_format("%.*s-timed", stem_length(check->recording), check->recording)
                     : NULL;
    char *statemap = name ? lp_format("%s" LP_STATEMAP_SUFFIX, name) : NULL;
    lp_destination_try(statemap, (const char *[]){options.budget, NULL});
    options.count_instructions = false;
    options.output = name;
    if (!options.quiet)
        lp_complain("running the command again without counting, for the limits on time");
    if (record(check, &options, &input)) {
        if (measure(check, &input, &timed))
            check->is_misnamed = !lp_judge(&check->budget, counted, &timed, &check->outcome);
        lp_outcome_note(&check->outcome,
                        "The times are from a second run, in which nothing was counted.");
        lp_meter_free(&timed);
        lp_input_close(&input);
    }
    free(statemap);
    free(name);
}

/* POLLIN if a pipe or socket holds input, and POLLHUP once its writer is gone. */
static int piped_input(void) {
    struct pollfd input = {STDIN_FILENO, POLLIN};
    int waiting = 0;
    if (isatty(STDIN_FILENO) || poll(&input, 1, 0) < 0) return 0;
    ioctl(STDIN_FILENO, FIONREAD, &waiting);
    return (waiting ? POLLIN : 0) | (input.revents && !waiting ? POLLHUP : 0);
}

/* A second run must get the same input. A file can be read again. A pipe must have stayed empty,
 * and one that was closed during the first run may not have. */
static bool rewind_input(off_t position, int piped_before) {
    if (position >= 0) return lseek(STDIN_FILENO, position, SEEK_SET) >= 0;
    return piped_before != POLLIN && piped_input() == piped_before;
}

static void note_uncounted_work(struct check *check) {
    if (check->outcome.verdict == LP_PASSED && lp_budget_limits(&check->budget, LP_INSTRUCTIONS) &&
        !lp_budget_limits(&check->budget, LP_CPU_TIME))
        lp_outcome_note(&check->outcome,
                        "Time in C functions and the collector was not checked: max_instructions "
                        "leaves it out. To limit it, add max_cpu.");
}

static void hold_to_budget(struct check *check) {
    struct lp_options *options = &check->options;
    struct lp_meter meter;
    off_t position = lseek(STDIN_FILENO, 0, SEEK_CUR);
    bool starts_counting = options->workload && !options->count_instructions &&
                           lp_budget_limits(&check->budget, LP_INSTRUCTIONS);
    int piped = piped_input();
    options->count_instructions |= starts_counting;
    if (starts_counting && !options->quiet)
        lp_complain(
            "counting instructions, since the budget has max_instructions; this sets a Lua hook");
    if (options->workload && !record(check, options, &check->input)) return;
    if (measure(check, &check->input, &meter)) {
        bool needs_timing = starts_counting && lp_needs_timing(&check->budget, &meter);
        if (needs_timing && rewind_input(position, piped)) {
            judge_with_second_run(check, &meter);
        } else {
            if (needs_timing)
                lp_outcome_note(&check->outcome,
                                "A second run, for the times, would lack the piped input. Put the "
                                "pipeline into the command, or add </dev/null.");
            check->is_misnamed = !lp_judge(&check->budget, &meter, NULL, &check->outcome);
        }
        note_uncounted_work(check);
    }
    lp_meter_free(&meter);
}

/* It may hold limits that someone chose. */
static void keep_earlier(struct check *check, const char *path, const char *text) {
    struct stat info;
    size_t size;
    if (lp_is_stream(path) || stat(path, &info) != 0 || !info.st_size) return;
    char *earlier = lp_load_file(path, strlen(text), &size);
    bool is_kept = earlier && strcmp(earlier, text) == 0;
    free(earlier);
    for (unsigned number = 1; !is_kept; number++) {
        char *copy = lp_format("%s.~%u~", path, number);
        if (lstat(copy, &info) != 0) {
            if (linkat(AT_FDCWD, path, AT_FDCWD, copy, AT_SYMLINK_FOLLOW) != 0 &&
                rename(path, copy) != 0)
                lp_fail("cannot keep the earlier %s as %s: %s", path, copy, strerror(errno));
            lp_outcome_note(&check->outcome, "The earlier budget is now %s.", copy);
            is_kept = true;
        }
        free(copy);
    }
}

static void save_budget(struct check *check, const struct lp_meter *meter) {
    const char *path = check->options.write_budget;
    const struct lp_report *report = &meter->report;
    char *text = lp_budget_text(&check->budget);
    struct lp_destination destination = lp_destination_open(path, LP_PUBLIC);
    fputs(text, destination.stream);
    if (fflush(destination.stream) == 0) keep_earlier(check, path, text);
    lp_destination_close(&destination);
    free(text);
    if (report->model.run.counts_instructions)
        lp_outcome_note(&check->outcome,
                        "Counting slows Lua, so this budget has no limits on time. Add max_cpu for "
                        "the work in C functions, which instructions leave out.");
    else if (check->budget.entries.items[0].most[LP_STALL_TIME] >
             3.0 * (double)lp_stall_threshold(check->options.analysis))
        lp_outcome_note(
            &check->outcome,
            "This run has a stall, which the budget now allows; 'luaprof run' shows where.");
    if (check->budget.entries.items[0].most[LP_LEAKED] > 0 || report->totals.failed)
        lp_outcome_note(&check->outcome,
                        "This run has leaked or failed coroutines, which the budget now allows.");
    lp_outcome_conclude(&check->outcome, LP_PASSED, "Wrote the budget %s.", path);
}

/* A higher max_stall can join short stalls into a longer one, so a draft is tried on its own run.
 */
static void write_budget(struct check *check) {
    if (check->options.workload && !record(check, &check->options, &check->input)) return;
    bool is_done = false;
    for (int drafts = 0; !is_done; drafts++) {
        struct lp_meter meter;
        lp_outcome_free(&check->outcome);
        check->outcome = (struct lp_outcome){"check"};
        is_done = !measure(check, &check->input, &meter);
        if (!is_done && drafts) {
            lp_judge(&check->budget, &meter, NULL, &check->outcome);
            if (check->outcome.verdict == LP_PASSED) save_budget(check, &meter);
            is_done = check->outcome.verdict == LP_PASSED || drafts == MOST_DRAFTS;
        }
        lp_budget_free(&check->budget);
        if (!is_done)
            check->budget = lp_draft_budget(&meter, lp_stall_threshold(check->options.analysis));
        lp_meter_free(&meter);
    }
}

static bool shares_file(FILE *stream, int fd) {
    struct stat one, other;
    return fstat(fileno(stream), &one) == 0 && fstat(fd, &other) == 0 &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

/* Why there is no verdict is an error too, and so must reach standard error. */
static int finish(struct check *check) {
    const struct lp_options *options = &check->options;
    struct lp_outcome *outcome = &check->outcome;
    FILE *terminal = options->quiet ? NULL : lp_gate_terminal(options);
    if (terminal && lp_is_standard_output(options->write_budget)) terminal = stderr;
    if (outcome->verdict == LP_FAILED_GATE && options->workload && !check->recording)
        lp_outcome_note(
            outcome, "To look closer, add -o NAME, which keeps the recording for 'luaprof view'.");
    if (outcome->verdict != LP_PASSED && options->write_budget)
        lp_outcome_note(outcome, "No budget was written.");
    if (outcome->verdict == LP_NO_VERDICT && !(terminal && shares_file(terminal, STDERR_FILENO)))
        lp_complain("%s", outcome->headline);
    int status = lp_gate_finish(options, outcome, terminal);
    return check->is_misnamed ? LP_EXIT_USAGE : status;
}

static int run(const struct lp_options *options) {
    struct check check = {*options, .outcome = {"check"}};
    check.options.discards = false; /* without -o it leaves no files either */
    check_usage(options);
    if (options->budget) read_budget(options->budget, &check.budget);
    prepare_files(&check);
    if (options->budget)
        hold_to_budget(&check);
    else
        write_budget(&check);
    int status = finish(&check);
    if (check.input.path) lp_input_close(&check.input);
    lp_budget_free(&check.budget);
    free(check.recording);
    free(check.statemap);
    return status;
}

const struct lp_command lp_check_command = {
    "check",
    "[FILE | -- COMMAND [ARG...]]",
    "fail a CI job if a run breaks the limits in a budget file",
    "Runs COMMAND, or reads the recording FILE, and checks it against a budget: a JSON file of "
    "limits, such as max_stall. --write-budget makes a first budget from a good run. COMMAND is "
    "recorded to a file only if you give -o. Exits with 0 within the "
    "budget, 1 if it is broken, 2 for bad usage or a wrong budget, and 3 if no verdict is "
    "possible.",
    LP_CHECK_OPTIONS | LP_RECORD_OPTIONS | LP_ANALYSE_OPTIONS | LP_CI_OPTIONS,
    run};
