/* export.c: luaprof export. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/input.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/output.h"
#include "src/export/statemap.h"

/* Returns NULL for a stream that is written in place: standard output, a pipe or a device. */
static struct lp_output *open_output(const char *path, const struct lp_input *input,
                                     struct lp_output *output) {
    struct stat info, source;
    if (!path || strcmp(path, "-") == 0) return NULL;
    bool exists = stat(path, &info) == 0;
    if (exists && fstat(input->recording.fd, &source) == 0 && info.st_dev == source.st_dev &&
        info.st_ino == source.st_ino)
        lp_fail("cannot write %s: it is the recording itself", path);
    if (exists && (!S_ISREG(info.st_mode) || strncmp(path, "/dev/", 5) == 0)) {
        if (!freopen(path, "w", stdout)) lp_fail("cannot write %s: %s", path, strerror(errno));
        return NULL;
    }
    const char *problem = lp_output_open(output, path);
    if (problem) lp_fail("cannot write %s: %s", path, problem);
    return output;
}

static void close_output(struct lp_output *output, FILE *stream, const char *path) {
    int error = lp_output_commit(output, stream);
    lp_output_close(output);
    if (error) lp_fail("cannot write %s: %s", path, strerror(error));
}

static int run(const struct lp_options *options) {
    if (!options->format) lp_fail("export needs a format: --format statemap");
    if (strcmp(options->format, "statemap") != 0)
        lp_fail("--format: '%s' is not a format; there is statemap", options->format);
    struct lp_input input = lp_input_open(options->operands);
    struct lp_window window = lp_window_of(options);
    struct lp_model model;
    struct lp_plan plan;
    struct lp_output file;
    lp_model_init(&model, window);
    lp_plan_init(&plan, &model, LP_DEFAULT_LIMITS);
    lp_input_check(&input, lp_replay(&input.recording, &model));
    struct lp_output *output = open_output(options->output, &input, &file);
    FILE *stream = output ? lp_output_stream(output) : stdout;
    char *problem =
        lp_write_statemap(&input.recording, window, &model, options->exact ? NULL : &plan, stream);
    if (output && problem) lp_output_close(output);
    lp_input_check(&input, problem);
    if (output) close_output(output, stream, options->output);
    lp_finish_output();
    char *shortfall = options->exact ? NULL : lp_plan_shortfall(&plan);
    if (shortfall)
        lp_complain("the statemap has %s; --exact with --begin and --duration gives full detail",
                    shortfall);
    if (!model.run.complete) lp_complain("%s is cut off; what it holds was exported", input.path);
    free(shortfall);
    lp_plan_free(&plan);
    lp_model_free(&model);
    lp_input_close(&input);
    return 0;
}

const struct lp_command lp_export_command = {
    "export",
    "--format FORMAT [FILE]",
    "write a recording, or a window of it, as a statemap",
    "Writes a recording, or a window of it, in another format. FILE defaults to the newest "
    "recording in the current folder. A statemap is exact up to a million data and 1,000 coroutine "
    "rows; past that it is reduced, unless --exact is given.",
    LP_EXPORT_OPTIONS | LP_WINDOW_OPTIONS,
    run};
