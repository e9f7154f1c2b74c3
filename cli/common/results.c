#include "cli/common/results.h"

#include <pthread.h>
#include <string.h>

#include "cli/common/flight.h"
#include "cli/io/input.h"
#include "cli/io/message.h"
#include "cli/io/progress.h"
#include "src/export/statemap.h"
#include "src/record/writer.h"

#define MAX_PROGRAM_NAME 64
#define CROWD 100000

/* "-o a.luaprof" means "-o a". */
static char *base_name(const struct lp_options *options, const char *program, pid_t pid) {
    if (!options->output)
        return lp_format("luaprof-%.*s-%d", MAX_PROGRAM_NAME, basename(program), pid);
    char *name = lp_copy(options->output), *dot = strrchr(name, '.');
    if (dot && dot > name && dot[-1] != '/' && strcmp(dot, LP_RECORDING_SUFFIX) == 0) *dot = '\0';
    return name;
}

char *lp_results_path(const struct lp_options *options, const char *program, pid_t pid) {
    char *name = base_name(options, program, pid),
         *path = lp_format("%s" LP_RECORDING_SUFFIX, name);
    free(name);
    return path;
}

static bool open_or_complain(struct lp_output *output, const char *path) {
    const char *problem = lp_output_open(output, path);
    if (problem) lp_complain("cannot write %s: %s", path, problem);
    return !problem;
}

bool lp_results_open(struct lp_results *results, const struct lp_options *options,
                     const char *program, pid_t pid) {
    char *name = base_name(options, program, pid);
    char *path = lp_results_path(options, program, pid);
    struct lp_output trial;
    *results = (struct lp_results){{.fd = -1}, name, lp_format("%s" LP_STATEMAP_SUFFIX, name)};
    bool is_folder = name[strlen(name) - 1] == '/';
    if (is_folder)
        lp_complain("-o %s names a folder; add a name for the files, as in %srun", name, name);
    bool opened = !is_folder && open_or_complain(&results->recording, path) &&
                  open_or_complain(&trial, results->statemap_path);
    if (opened) lp_output_close(&trial);
    free(path);
    return opened;
}

void lp_results_borrow(struct lp_results *results, int fd) {
    char *name = lp_copy("a temporary recording in $TMPDIR, or else /tmp");
    *results = (struct lp_results){.recording = {name, NULL, fd}};
}

void lp_results_begin(struct lp_results *results, const struct lp_options *options,
                      struct lp_collector *collector) {
    results->model = lp_recorder_model(lp_collector_recorder(collector));
    if (options->keep_last || options->save_on_stall || options->live)
        results->flight = lp_flight_new(options, results->name, &results->recording,
                                        lp_collector_recorder(collector));
}

void lp_results_step(struct lp_results *results) {
    results->most_coroutines = results->model->coroutines.count;
    if (results->flight) lp_flight_step(results->flight);
}

bool lp_results_keep(struct lp_results *results) {
    if (results->is_kept || results->has_failed) return results->is_kept;
    int error = lp_output_commit(&results->recording, NULL);
    if (error) lp_complain("cannot write %s: %s", results->recording.path, strerror(error));
    results->has_failed = error;
    return results->is_kept = !error;
}

static bool write_statemap(const struct lp_results *results, struct lp_recording *recording,
                           const struct lp_model *model, const struct lp_plan *plan) {
    struct lp_output output;
    if (!open_or_complain(&output, results->statemap_path)) return false;
    FILE *stream = lp_output_stream(&output);
    char *problem = lp_write_statemap(recording, LP_WHOLE, model, plan, stream);
    int error = problem ? fclose(stream) : lp_output_commit(&output, stream);
    if (problem || error)
        lp_complain("cannot write %s: %s", output.path, problem ? problem : strerror(error));
    lp_output_close(&output);
    free(problem);
    return !problem && !error;
}

static void print_files(const struct lp_results *results, const struct lp_plan *plan,
                        struct lp_screen screen, FILE *out) {
    char *shortfall = lp_plan_shortfall(plan);
    char *text =
        shortfall
            ? lp_format(
                  "Wrote %s and the statemap %s, which has %s. For full detail: luaprof export "
                  "--format statemap --exact --begin TIME --duration TIME",
                  results->recording.path, results->statemap_path, shortfall)
            : lp_format("Wrote %s and the statemap %s", results->recording.path,
                        results->statemap_path);
    fputc('\n', out);
    lp_print_wrapped(out, screen, 0, text);
    free(text);
    free(shortfall);
}

/* In one write, so that a program that runs on cannot cut into it. */
static void print_summary(const struct lp_results *results, struct lp_report *report,
                          const struct lp_plan *plan) {
    struct lp_screen screen = lp_screen_of(stderr);
    char *text = NULL;
    size_t size = 0;
    FILE *out = lp_must(open_memstream(&text, &size));
    fputc('\n', out);
    lp_report_write_summary(report, screen, out);
    if (plan) print_files(results, plan, screen, out);
    if (results->flight) lp_flight_print(results->flight, screen, out);
    fclose(out);
    fwrite(text, 1, size, stderr);
    free(text);
}

struct analysis {
    struct lp_recording recording;
    struct lp_report report;
    char *problem;
};

static void *analyse(void *job) {
    struct analysis *analysis = job;
    analysis->problem = lp_replay(&analysis->recording, &analysis->report.model);
    return NULL;
}

/* The statemap takes two replays, and the summary one that is about as long as both. They run side
 * by side, unless a crowd of coroutines makes each take much memory. */
static void publish(struct lp_results *results, const struct lp_options *options) {
    if (results->flight) lp_flight_finish(results->flight);
    struct lp_recording recording = {results->recording.fd,
                                     .progress = options->quiet ? NULL : lp_progress_of_replay};
    struct analysis analysis = {{recording.fd}};
    struct lp_model model;
    struct lp_plan plan;
    pthread_t thread;
    lp_progress_begin();
    lp_report_init(&analysis.report, LP_WHOLE, options->analysis);
    bool is_beside = !options->quiet && results->most_coroutines < CROWD &&
                     pthread_create(&thread, NULL, analyse, &analysis) == 0;
    lp_model_init(&model, LP_WHOLE);
    lp_plan_init(&plan, &model, LP_DEFAULT_LIMITS);
    char *problem = lp_replay(&recording, &model);
    if (problem) lp_complain("cannot read %s: %s", results->recording.path, problem);
    bool written = !problem && write_statemap(results, &recording, &model, &plan);
    lp_model_free(&model);
    if (is_beside) {
        pthread_join(thread, NULL);
    } else if (!problem && !options->quiet) {
        analysis.recording = recording;
        analyse(&analysis);
    }
    if (!problem && !analysis.problem && !options->quiet) {
        lp_report_conclude(&analysis.report);
        print_summary(results, &analysis.report, written ? &plan : NULL);
    }
    free(problem);
    free(analysis.problem);
    lp_plan_free(&plan);
    lp_report_free(&analysis.report);
}

void lp_results_finish(struct lp_results *results, const struct lp_options *options, int error) {
    if (error)
        lp_complain("cannot write %s: %s; the recording ends there", results->recording.path,
                    strerror(error));
    if (results->is_kept && results->name) publish(results, options);
    lp_results_close(results);
}

void lp_results_close(struct lp_results *results) {
    lp_output_close(&results->recording);
    if (results->flight) lp_flight_free(results->flight);
    free(results->name);
    free(results->statemap_path);
}
