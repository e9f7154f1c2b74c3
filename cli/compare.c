/* compare.c: luaprof compare. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/descriptors.h"
#include "cli/io/destination.h"
#include "cli/io/message.h"
#include "cli/io/progress.h"
#include "cli/launch/trial.h"
#include "cli/process/program.h"
#include "cli/results/gate.h"
#include "src/compare/flame.h"
#include "src/compare/present.h"
#include "src/export/conceal.h"
#include "src/gate/soundness.h"

#define RUNS_BY_TIME 30
#define RUNS_BY_INSTRUCTIONS 3
#define BLANKS " \t"
#define SHELL_SYNTAX "\n|&;<>()$`\\\"'*?[~#{!"
#define LAST_WORDS 2000 /* bytes of a failed command's standard error */

static const char *const side_names[] = {"BASE", "NEW"};

/* The runs after which times that go with a count are looked at. With fewer than 7, and from 8 to
 * 10, no rank test reaches their low risk. */
static const unsigned timed_looks[] = {7, 12, 20, RUNS_BY_TIME};

struct job {
    const struct lp_options *options;
    char *recordings[2]; /* their paths, or NULL for commands */
    char *labels[2];     /* the operands, as far as they may be published */
    struct lp_result result;
    bool uses_shell;      /* it adds its own time, so both commands get one or neither */
    unsigned seed, first; /* for the order of the runs */
    struct lp_outcome outcome;
};

/* One replayed recording. It must not move. */
struct replay {
    struct lp_report report;
    struct lp_elapsed elapsed;
    bool has_beginning;
};

static void replay_input(struct replay *replay, struct lp_input input,
                         const struct lp_options *options) {
    lp_report_init(&replay->report, LP_WHOLE, options->analysis);
    lp_elapsed_init(&replay->elapsed, &replay->report.model);
    lp_input_check(&input, lp_replay(&input.recording, &replay->report.model));
    lp_gate_spare_sources(options, &replay->report.model);
    replay->has_beginning = !input.recording.origin;
    lp_input_close(&input);
}

static char *flaw_of(const struct replay *replay, bool by_instructions) {
    const struct lp_model *model = &replay->report.model;
    char *flaw = lp_unsound(&model->run);
    if (flaw || !by_instructions) return flaw;
    if ((flaw = lp_uncounted(&model->run))) return flaw;
    if (model->run.has_status && replay->has_beginning) return NULL;
    return lp_copy("The recording holds only a part of its run, so its count depends on the "
                   "machine's speed.");
}

/* Frees `flaw`. Returns whether there was none. */
static bool admit(struct job *job, int side, char *flaw) {
    if (!flaw) return true;
    lp_outcome_refuse(&job->outcome,
                      lp_format("%s, '%s': %s", side_names[side], job->labels[side], flaw));
    free(flaw);
    return false;
}

static void keep(struct job *job, struct lp_comparison *comparison, int side,
                 const struct replay *replay) {
    lp_side_add(&comparison->sides[side], &replay->report, &replay->elapsed,
                comparison->by_instructions);
    if (comparison->sides[side].trials.count > 1) return; /* they would say it again */
    LP_EACH (warning, replay->report.model.run.warnings)
        lp_outcome_note(&job->outcome, "%s", *warning);
}

static bool read_recordings(struct job *job) {
    struct lp_result *result = &job->result;
    struct replay replays[2];
    bool is_sound = true;
    for (int side = 0; side < 2; side++) {
        replay_input(&replays[side], lp_input_open((char *[]){job->recordings[side], NULL}),
                     job->options);
        /* Counting inflates times, so one counted recording rules out a comparison of those. */
        result->by_instructions |= replays[side].report.model.run.counts_instructions;
    }
    for (int side = 0; side < 2; side++) {
        is_sound = is_sound && admit(job, side, flaw_of(&replays[side], result->by_instructions));
        if (is_sound) keep(job, &result->timed, side, &replays[side]);
        if (is_sound && result->by_instructions) keep(job, &result->counted, side, &replays[side]);
        lp_report_free(&replays[side].report);
    }
    return is_sound;
}

static bool judge_recordings(struct job *job) {
    struct lp_result *result = &job->result;
    if (!read_recordings(job)) return false;
    if (result->by_instructions) lp_comparison_judge(&result->counted);
    if (result->counted.ruling == LP_SLOWER) return true;
    if (!result->by_instructions || lp_result_times_differ(result))
        lp_comparison_judge(&result->timed);
    else
        lp_outcome_note(&job->outcome,
                        "Recordings can hide a change in C functions, the collector or waits that "
                        "is less than twofold. To judge those too, compare two commands.");
    return true;
}

static void repeat_last_words(int errors, int side) {
    char text[LAST_WORDS + 1] = "", *rest = text;
    off_t size = lseek(errors, 0, SEEK_END), from = LP_MAX(size - LAST_WORDS, 0);
    if (pread(errors, text, LAST_WORDS, from) <= 0) return;
    if (from && strchr(text, '\n')) rest = strchr(text, '\n');
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (line[0]) lp_complain("%s said: %s", side_names[side], line);
}

/* The array, in one block with its words, is for the caller to free. */
static char **words_of(char *command, bool uses_shell) {
    size_t length = strlen(command), most = length / 2 + 4, count = 0;
    char **words = lp_alloc(most * sizeof *words + length + 1);
    char *rest = memcpy(words + most, command, length);
    if (uses_shell)
        return memcpy(words, (char *[]){"/bin/sh", "-c", command, NULL}, 4 * sizeof *words);
    for (char *word; (word = strsep(&rest, BLANKS));)
        if (word[0]) words[count++] = word;
    return words;
}

static bool needs_shell(char *command) {
    char **words = words_of(command, false);
    char *program = words[0] && !strpbrk(command, SHELL_SYNTAX) ? lp_program_find(words[0]) : NULL;
    bool needs = !program;
    free(program);
    free(words);
    return needs;
}

static bool run_once(struct job *job, struct lp_comparison *comparison, int side, bool is_kept) {
    int errors = memfd_create("luaprof-errors", MFD_CLOEXEC);
    if (errors < 0) lp_fail("cannot make a temporary file: %s", strerror(errno));
    char **command = words_of(job->options->operands[side], job->uses_shell);
    struct lp_trial_setup setup = {command, .is_silent = true, .streams.errors = errors};
    struct lp_input input;
    struct lp_options options = *job->options;
    options.count_instructions = comparison->by_instructions;
    char *flaw = lp_trial_run(&options, setup, &input);
    if (flaw) {
        lp_progress_show(NULL);
        repeat_last_words(errors, side);
    } else {
        struct replay replay;
        replay_input(&replay, input, job->options);
        flaw = flaw_of(&replay, comparison->by_instructions);
        if (!flaw && is_kept) keep(job, comparison, side, &replay);
        lp_report_free(&replay.report);
    }
    close(errors);
    free(command);
    return admit(job, side, flaw);
}

/* Pair 0 warms caches up. Of each further two pairs one starts with BASE, so that neither a steady
 * drift nor coming second favours a side. Chance says which, lest a rhythm of the machine's does.
 */
static bool run_pairs(struct job *job, struct lp_comparison *comparison, unsigned from,
                      unsigned last) {
    bool is_extra = job->result.by_instructions && !comparison->by_instructions, is_sound = true;
    for (unsigned turn = 2 * from; is_sound && turn < 2 * (last + 1); turn++) {
        unsigned pair = turn / 2;
        if (pair && turn % 2 == 0)
            job->first = pair % 2 ? (unsigned)rand_r(&job->seed) >> 8 & 1 : !job->first;
        int side = (int)((job->first + turn) % 2);
        char *text = is_extra ? lp_format("Timed run %u: %s ", pair, side_names[side])
                     : pair   ? lp_format("Run %u of %u: %s ", pair, last, side_names[side])
                              : lp_format("Warming up: %s ", side_names[side]);
        lp_progress_show(text);
        free(text);
        is_sound = run_once(job, comparison, side, pair > 0);
    }
    lp_progress_show(NULL);
    return is_sound;
}

/* Counting slows Lua many times over, so the times need runs of their own. */
static bool judge_uncounted_work(struct job *job) {
    struct lp_comparison *timed = &job->result.timed;
    for (size_t look = 0; look < LP_COUNT(timed_looks); look++) {
        if (!run_pairs(job, timed, look ? timed_looks[look - 1] + 1 : 1, timed_looks[look]))
            return false;
        if (lp_comparison_is_settled(timed)) break;
    }
    lp_comparison_judge(timed);
    return true;
}

static bool judge_commands(struct job *job) {
    bool counts = job->result.by_instructions;
    struct lp_comparison *comparison = counts ? &job->result.counted : &job->result.timed;
    unsigned runs = job->options->runs;
    if (!runs) runs = counts ? RUNS_BY_INSTRUCTIONS : RUNS_BY_TIME;
    for (int side = 0; side < 2; side++)
        job->uses_shell |= needs_shell(job->options->operands[side]);
    lp_reserve_standard_descriptors();
    if (!run_pairs(job, comparison, 0, runs)) return false;
    lp_comparison_judge(comparison);
    return !counts || comparison->ruling == LP_SLOWER || judge_uncounted_work(job);
}

static bool is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

/* The recording that an operand names, for the caller to free; NULL if it is a command. */
static char *recording_named(const char *word) {
    const char *dot = strrchr(word, '.');
    bool has_suffix = dot && strcmp(dot, LP_RECORDING_SUFFIX) == 0;
    if (!word[strspn(word, " \t\n")]) lp_fail("BASE and NEW must not be empty");
    if (lp_is_stream(word)) return lp_copy(word);
    if (is_file(word) && (has_suffix || access(word, X_OK) != 0)) {
        if (dot && strcmp(dot, ".lua") == 0)
            lp_fail("%s is a script; give the whole command as one word, as in 'lua5.4 %s'", word,
                    word);
        return lp_copy(word);
    }
    char *full = lp_format("%s" LP_RECORDING_SUFFIX, word);
    if (!is_file(word) && is_file(full)) return full;
    free(full);
    if (strpbrk(word, BLANKS SHELL_SYNTAX)) return NULL;
    char *program = lp_program_find(word);
    if (!program)
        lp_fail(has_suffix ? "there is no recording %s" : "%s is neither a recording nor a program",
                word);
    free(program);
    return NULL;
}

static void read_operands(struct job *job) {
    char *const *words = job->options->operands;
    if (!words[0] || !words[1] || words[2])
        lp_fail("compare needs two recordings, or two commands that are each quoted as one word, "
                "as in: luaprof compare 'lua5.4 old/app.lua' 'lua5.4 new/app.lua'");
    for (int side = 0; side < 2; side++) {
        job->recordings[side] = recording_named(words[side]);
        job->labels[side] = (job->recordings[side] ? lp_copy : lp_conceal_command)(words[side]);
    }
    bool is_base = job->recordings[LP_BASE];
    if (is_base != (job->recordings[LP_NEW] != NULL))
        lp_fail("%s is a recording, but '%s' is not; give two recordings or two commands",
                words[!is_base], words[is_base]);
    if (is_base && job->options->runs)
        lp_fail("--runs is for two commands; a recording is one run");
}

static void check_outputs(const struct job *job) {
    const struct lp_options *options = job->options;
    const char *outputs[] = {options->junit, options->markdown, options->flamegraph};
    const char *inputs[] = {job->recordings[LP_BASE], job->recordings[LP_NEW], NULL};
    lp_gate_prepare(options, inputs);
    lp_destination_try(options->flamegraph, inputs);
    for (int side = 0; side < 2 && !job->recordings[side]; side++) {
        char **command = words_of(options->operands[side], false);
        lp_gate_spare_command(options, command);
        free(command);
    }
    for (size_t i = 0; i < LP_COUNT(outputs); i++) {
        if (outputs[i] != options->flamegraph)
            lp_destination_try(options->flamegraph, (const char *[]){outputs[i], NULL});
        if (options->json && lp_is_standard_output(outputs[i]))
            lp_fail("--json takes standard output; name a file in place of %s", outputs[i]);
    }
}

static void write_flame_graph(const struct job *job) {
    struct lp_destination destination = lp_destination_open(job->options->flamegraph, LP_PUBLIC);
    lp_flame_write(lp_result_lead(&job->result), job->labels, destination.stream);
    lp_destination_close(&destination);
}

/* For the caller to free. */
static char *why_undecided(const struct job *job) {
    const struct lp_comparison *timed = &job->result.timed;
    if (!job->recordings[LP_BASE] && timed->runs < LP_FEWEST_RUNS)
        return lp_format(
            "By time, a rank test needs at least --runs %d to tell a change from noise.",
            LP_FEWEST_RUNS);
    if (!job->recordings[LP_BASE])
        return lp_format("A function seems to be over --function-threshold, but %zu runs cannot "
                         "tell that from noise. Use more --runs, such as %d.",
                         timed->runs, RUNS_BY_TIME);
    if (!job->result.by_instructions)
        return lp_copy("One time on each side cannot tell a change from noise. Record with "
                       "--count-instructions, or compare two commands.");
    char *cause = lp_cause_of(timed, true);
    char *text = lp_format("NEW took over twice the time, in all or in C functions, which its "
                           "instructions do not show%s. One time on each side cannot tell that "
                           "from a slower machine; compare two commands.",
                           cause);
    free(cause);
    return text;
}

static void present(struct job *job) {
    lp_result_present(&job->result, &job->outcome);
    if (job->options->flamegraph) write_flame_graph(job);
    if (lp_result_lead(&job->result)->ruling == LP_UNDECIDED)
        lp_outcome_refuse(&job->outcome, why_undecided(job));
}

static int run(const struct lp_options *options) {
    struct job job = {options, .seed = (unsigned)getpid(), .outcome.command = "compare"};
    read_operands(&job);
    check_outputs(&job);
    lp_result_init(&job.result, options->count_instructions,
                   lp_usual_rules(options->threshold, options->function_threshold),
                   options->analysis.libraries);
    if ((job.recordings[LP_BASE] ? judge_recordings : judge_commands)(&job)) present(&job);
    if (options->json) lp_result_write_json(&job.result, &job.outcome, stdout);
    if (options->json && job.outcome.verdict == LP_NO_VERDICT)
        lp_complain("%s", job.outcome.headline);
    lp_result_free(&job.result);
    for (int side = 0; side < 2; side++) {
        free(job.recordings[side]);
        free(job.labels[side]);
    }
    FILE *terminal = lp_is_standard_output(options->flamegraph) ? stderr : stdout;
    return lp_gate_finish(options, &job.outcome, options->json ? NULL : terminal);
}

const struct lp_command lp_compare_command = {
    "compare",
    "BASE NEW",
    "tell whether a change made a program slower, and name the function",
    "BASE and NEW are two shell commands, each quoted as one word, or two recordings. Commands are "
    "run in turns after a warm-up, with no input and their output discarded. Time spent waiting "
    "for a CPU does not count. With --count-instructions, commands are timed as well, for the work "
    "that a count leaves out. Recordings get a verdict only if their instructions were counted. "
    "Exits with 0 for same or faster, 1 for slower, 2 for bad usage and 3 for no verdict.",
    LP_COMPARE_OPTIONS | LP_CI_OPTIONS,
    run};
