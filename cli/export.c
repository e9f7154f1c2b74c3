/* export.c: luaprof export. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/input.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/output.h"
#include "src/base/text.h"
#include "src/export/formats.h"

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

/* Fails with `complaint` and the names of the formats that have `traits`. */
static _Noreturn void fail_with_formats(const char *complaint, unsigned traits) {
    LP_ARRAY(const char *) names = {0};
    char list[128] = "";
    for (const struct lp_export_format *format = lp_export_formats; format->name; format++)
        if ((format->traits & traits) == traits) *LP_APPEND(names) = format->name;
    for (size_t i = 0; i < names.count; i++) {
        const char *joint = !i ? "" : i + 1 < names.count ? ", " : " or ";
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", joint, names.items[i]);
    }
    free(names.items);
    lp_fail("%s %s", complaint, list);
}

static const struct lp_export_format *format_of(const struct lp_options *options) {
    const struct lp_export_format *format = lp_export_formats;
    char complaint[256];
    if (!options->format) fail_with_formats("export needs a format: --format", 0);
    while (format->name && strcmp(format->name, options->format) != 0) format++;
    snprintf(complaint, sizeof complaint, "--format: '%.200s' is not", options->format);
    if (!format->name) fail_with_formats(complaint, 0);
    if (options->weight && !(format->traits & LP_TAKES_WEIGHT))
        fail_with_formats("--weight is only for --format", LP_TAKES_WEIGHT);
    if (options->exact && !(format->traits & LP_TAKES_EXACT))
        fail_with_formats("--exact is only for --format", LP_TAKES_EXACT);
    return format;
}

static enum lp_weight weight_of(const char *name) {
    if (!name) return LP_WEIGHT_CPU;
    for (enum lp_weight weight = 0; weight < LP_WEIGHT_COUNT; weight++)
        if (strcmp(lp_weight_infos[weight].name, name) == 0) return weight;
    lp_fail("--weight: '%s' is not cpu, blocked or suspended", name);
}

static void write_export(struct lp_export *job, const struct lp_input *input, const char *path) {
    struct lp_output file, *output = open_output(path, input, &file);
    if (!output && job->format->traits & LP_IS_BINARY && isatty(fileno(stdout)))
        lp_fail("%s is a binary format, and the output is a terminal; use -o FILE or a pipe",
                job->format->name);
    FILE *stream = output ? lp_output_stream(output) : stdout;
    char *problem = lp_export_write(job, stream);
    if (output && problem) lp_output_close(output);
    lp_input_check(input, problem);
    if (output) close_output(output, stream, path);
    lp_finish_output();
}

static int run(const struct lp_options *options) {
    struct lp_export job = {.format = format_of(options), .window = lp_window_of(options)};
    job.weight = weight_of(options->weight);
    job.exact = options->exact;
    struct lp_input input = lp_input_open(options->operands);
    job.recording = &input.recording;
    lp_input_check(&input, lp_export_read(&job));
    write_export(&job, &input, options->output);
    if (job.note) lp_complain("%s", job.note);
    if (job.model.run.lost && job.format->traits & LP_TAKES_WEIGHT)
        lp_complain("%s events were lost, so the profile's times are too low",
                    lp_show_count(job.model.run.lost).text);
    if (!job.model.run.complete)
        lp_complain("%s is cut off; what it holds was exported", input.path);
    lp_export_free(&job);
    lp_input_close(&input);
    return 0;
}

const struct lp_command lp_export_command = {
    "export",
    "--format FORMAT [FILE]",
    "write a recording as a picture, or for other tools",
    "Writes a recording, or a window of it, in another format: statemap (JSON), svg (a still "
    "picture), trace (for Perfetto), pprof, or folded (stacks and their nanoseconds, for flame "
    "graphs). FILE defaults to the newest recording in the current folder. A statemap is exact up "
    "to a million data and 1,000 coroutine rows; past that it is reduced, unless --exact is given.",
    LP_EXPORT_OPTIONS | LP_WINDOW_OPTIONS,
    run};
