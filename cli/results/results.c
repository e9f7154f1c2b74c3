#include "cli/results/results.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/input.h"
#include "cli/io/message.h"
#include "cli/io/progress.h"
#include "cli/io/spare.h"
#include "cli/results/advice.h"
#include "cli/results/flight.h"
#include "src/export/conceal.h"
#include "src/export/statemap.h"
#include "src/record/excerpt.h"
#include "src/record/format.h"
#include "src/record/writer.h"

#define MAX_PROGRAM_NAME 64
#define CROWD 100000 /* coroutines alive at once; see publish */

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

static bool complain_of(const char *path, const char *problem) {
    if (problem) lp_complain("cannot write %s: %s", path, problem);
    return !problem;
}

static bool open_or_complain(struct lp_output *output, const char *path, enum lp_product product) {
    const char *problem = lp_foreign(path, product);
    return complain_of(path, problem ? problem : lp_output_open(output, path));
}

/* The results own `name` from now on, even if this fails. */
static bool open_files(struct lp_results *results, char *name) {
    char *path = lp_format("%s" LP_RECORDING_SUFFIX, name);
    struct lp_output trial;
    *results = (struct lp_results){{.fd = -1}, name, lp_format("%s" LP_STATEMAP_SUFFIX, name)};
    bool is_folder = name[strlen(name) - 1] == '/';
    if (is_folder)
        lp_complain("-o %s names a folder; add a name for the files, as in %srun", name, name);
    bool opened = !is_folder && open_or_complain(&results->recording, path, LP_A_RECORDING) &&
                  open_or_complain(&trial, results->statemap_path, LP_A_STATEMAP);
    if (opened) lp_output_close(&trial);
    free(path);
    return opened;
}

bool lp_results_open(struct lp_results *results, const struct lp_options *options,
                     const char *program, pid_t pid) {
    if (!options->discards) return open_files(results, base_name(options, program, pid));
    int fd = lp_output_scratch(), error = errno;
    lp_results_borrow(results, fd);
    return complain_of(results->recording.path, fd < 0 ? strerror(error) : NULL);
}

void lp_results_borrow(struct lp_results *results, int fd) {
    char *name = lp_copy("a temporary recording in $TMPDIR, or else /tmp");
    *results = (struct lp_results){.recording = {name, NULL, fd}};
}

static void step(void *context, struct lp_round *round) {
    struct lp_results *results = context;
    results->most_coroutines = results->model->coroutines.count;
    if (results->flight) lp_flight_step(results->flight, round);
}

void lp_results_begin(struct lp_results *results, const struct lp_options *options,
                      struct lp_collector *collector, struct lp_tick_loop *loop) {
    results->model = lp_recorder_model(lp_collector_recorder(collector));
    if (options->keep_last || lp_wants_saves(options) || options->live)
        results->flight = lp_flight_new(options, results->name, &results->recording,
                                        lp_collector_recorder(collector));
    lp_tick_loop_add(loop, (struct lp_chore){results, step});
}

/* An empty file may be one that the program has just made, and is about to write. */
static void remove_statemap(const struct lp_results *results) {
    struct stat info;
    if (stat(results->statemap_path, &info) == 0 && info.st_size &&
        !lp_foreign(results->statemap_path, LP_A_STATEMAP))
        unlink(results->statemap_path);
}

/* Renames the recording into place. The old statemap is removed before that, so that a kill cannot
 * leave it beside the new recording. It is removed again afterwards, since another run of the same
 * name may have written one meanwhile. */
static const char *take_name(struct lp_results *results) {
    const char *problem = lp_foreign(results->recording.path, LP_A_RECORDING);
    if (problem) return problem;
    remove_statemap(results);
    int error = lp_output_commit(&results->recording, NULL);
    if (error) return strerror(error);
    remove_statemap(results);
    return NULL;
}

bool lp_results_keep(struct lp_results *results) {
    if (results->is_kept || results->has_failed) return results->is_kept;
    results->is_kept = !results->name || complain_of(results->recording.path, take_name(results));
    results->has_failed = !results->is_kept;
    return results->is_kept;
}

/* Linux cannot link a file again once its last name is removed, so the recording is copied. */
static bool copy_recording(int from, struct lp_results *to) {
    struct lp_excerpt copy =
        lp_excerpt_start(from, sizeof(struct lp_file_header), to->recording.fd);
    int error = lp_excerpt_finish(&copy);
    return complain_of(to->recording.path, error ? strerror(error) : NULL) && lp_results_keep(to);
}

/* Saves the recording as NAME-PID.luaprof, because another file has taken its path. */
static void keep_elsewhere(struct lp_results *results) {
    struct lp_results other;
    if (open_files(&other, lp_format("%s-%d", results->name, getpid())) &&
        copy_recording(results->recording.fd, &other)) {
        lp_complain("%s was replaced meanwhile, as by another run; this recording is %s",
                    results->recording.path, other.recording.path);
        struct lp_results displaced = *results;
        results->recording = other.recording;
        results->statemap_path = other.statemap_path;
        other.recording = displaced.recording;
        other.statemap_path = displaced.statemap_path;
    }
    lp_results_close(&other);
}

/* Returns whether the recording is still where it was put. */
static bool check_name(struct lp_results *results) {
    if (lp_output_has_name(&results->recording)) return true;
    if (access(results->recording.path, F_OK) == 0)
        keep_elsewhere(results);
    else
        lp_complain("%s was moved or removed meanwhile, so it gets no statemap",
                    results->recording.path);
    return false;
}

/* Renames the statemap into place, unless another run has replaced the recording. That may happen
 * during the rename, so it checks again afterwards. Returns the problem, or NULL. */
static const char *name_statemap(const struct lp_results *results, struct lp_output *output,
                                 FILE *stream) {
    static const char lost[] = "its recording was replaced or removed meanwhile";
    if (!lp_output_has_name(&results->recording)) {
        fclose(stream);
        return lost;
    }
    int error = lp_output_commit(output, stream);
    if (error) return strerror(error);
    if (lp_output_has_name(&results->recording)) return NULL;
    if (lp_output_has_name(output)) unlink(output->path);
    return lost;
}

static bool write_planned(const struct lp_results *results, struct lp_recording *recording,
                          const struct lp_model *model, const struct lp_plan *plan) {
    struct lp_output output;
    if (!open_or_complain(&output, results->statemap_path, LP_A_STATEMAP)) return false;
    FILE *stream = lp_output_stream(&output);
    char *problem = lp_write_statemap(recording, LP_WHOLE, model, plan, stream);
    if (problem) fclose(stream);
    bool written =
        complain_of(output.path, problem ? problem : name_statemap(results, &output, stream));
    lp_output_close(&output);
    free(problem);
    return written;
}

/* Returns whether it was written. Either way `plan` is for lp_plan_free. */
static bool write_statemap(const struct lp_results *results, struct lp_recording *recording,
                           struct lp_plan *plan) {
    struct lp_model model;
    lp_model_init(&model, LP_WHOLE);
    lp_plan_init(plan, &model, LP_DEFAULT_LIMITS);
    char *problem = lp_replay(recording, &model);
    if (problem) lp_complain("cannot read %s: %s", results->recording.path, problem);
    lp_conceal(&model);
    bool written = !problem && write_planned(results, recording, &model, plan);
    lp_model_free(&model);
    free(problem);
    return written;
}

/* What follows the report, for the caller to free. */
static char *footer_of(const struct lp_results *results, const struct lp_options *options,
                       struct lp_report *report, const struct lp_plan *plan,
                       struct lp_screen screen) {
    bool has_files = plan && lp_output_has_name(&results->recording);
    char *footer = NULL;
    size_t size = 0;
    FILE *out = lp_must(open_memstream(&footer, &size));
    if (has_files) {
        char *shortfall = lp_plan_shortfall(plan);
        char *text = lp_format("Wrote %s and the statemap %s", results->recording.path,
                               results->statemap_path);
        if (shortfall) text = lp_add_text(text, ", which has %s", shortfall);
        lp_print_wrapped(out, screen, 0, text);
        free(text);
        free(shortfall);
    }
    if (results->flight) lp_flight_print(results->flight, screen, out);
    if (has_files) lp_print_advice(report, options, LP_WHOLE, results->recording.path, screen, out);
    fclose(out);
    return footer;
}

/* In one write, so that a program that runs on cannot cut into it. */
static void print_summary(const struct lp_results *results, const struct lp_options *options,
                          struct lp_report *report, const struct lp_plan *plan) {
    struct lp_screen screen = lp_screen_of(stderr);
    char *footer = footer_of(results, options, report, plan, screen), *text = NULL;
    size_t size = 0, lines = 0;
    for (const char *at = footer; *at; at++) lines += *at == '\n';
    FILE *out = lp_must(open_memstream(&text, &size));
    fputc('\n', out);
    lp_report_write_summary(report, screen, lines, out);
    fputs(footer, out);
    fclose(out);
    fwrite(text, 1, size, stderr);
    free(text);
    free(footer);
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

/* Writes the statemap and prints the summary. Each replays the recording, and they take about as
 * long, so they run on two threads. With very many coroutines they take turns, to save memory. */
static void publish(struct lp_results *results, const struct lp_options *options) {
    struct lp_recording recording = {results->recording.fd,
                                     .progress = options->quiet ? NULL : lp_progress_of_replay};
    struct analysis analysis = {{recording.fd}};
    struct lp_plan plan = {0};
    pthread_t thread;
    lp_progress_begin();
    lp_report_init(&analysis.report, LP_WHOLE, options->analysis);
    bool is_beside = !options->quiet && results->most_coroutines < CROWD &&
                     pthread_create(&thread, NULL, analyse, &analysis) == 0;
    bool written = results->name && lp_output_has_name(&results->recording) &&
                   write_statemap(results, &recording, &plan);
    if (is_beside) {
        pthread_join(thread, NULL);
    } else if (!options->quiet) {
        analysis.recording = recording;
        analyse(&analysis);
    }
    if (!analysis.problem && !options->quiet) {
        lp_report_conclude(&analysis.report);
        print_summary(results, options, &analysis.report, written ? &plan : NULL);
    }
    free(analysis.problem);
    lp_plan_free(&plan);
    lp_report_free(&analysis.report);
}

bool lp_results_finish(struct lp_results *results, const struct lp_options *options, int error) {
    if (error)
        lp_complain("cannot write %s: %s; the recording ends there", results->recording.path,
                    strerror(error));
    bool has_files = results->is_kept && results->name;
    if (has_files && results->flight) lp_flight_finish(results->flight);
    bool is_there = has_files ? check_name(results) : results->is_kept;
    if (has_files || (results->is_kept && options->discards)) publish(results, options);
    lp_results_close(results);
    return is_there;
}

void lp_results_close(struct lp_results *results) {
    lp_output_close(&results->recording);
    if (results->flight) lp_flight_free(results->flight);
    free(results->name);
    free(results->statemap_path);
}
