/* export.c: luaprof export. */
#include <string.h>
#include <unistd.h>

#include "cli/io/destination.h"
#include "cli/io/input.h"
#include "cli/io/message.h"
#include "cli/io/spare.h"
#include "cli/options/options.h"
#include "src/base/text.h"
#include "src/export/formats.h"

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
    if (options->analysis.detail && !(format->traits & LP_TAKES_WEIGHT))
        fail_with_formats("--native and --interpreter are only for --format", LP_TAKES_WEIGHT);
    if (options->query.by && !(format->traits & LP_TAKES_BY))
        fail_with_formats("--by is only for --format", LP_TAKES_BY);
    return format;
}

static enum lp_weight weight_of(const char *name) {
    if (!name) return LP_WEIGHT_CPU;
    for (enum lp_weight weight = 0; weight < LP_WEIGHT_COUNT; weight++)
        if (strcmp(lp_weight_infos[weight].name, name) == 0) return weight;
    lp_fail("--weight: '%s' is not cpu, blocked, suspended, gc, alloc, live, zone-wall, zone-cpu "
            "or zone-gpu",
            name);
}

static void write_export(struct lp_export *job, const struct lp_input *input, const char *path) {
    lp_spare_input(path, input->recording.fd);
    lp_spare_sources(path, &job->model);
    struct lp_destination destination = lp_destination_open(path, LP_PRIVATE);
    if (job->format->traits & LP_IS_BINARY && isatty(fileno(destination.stream)))
        lp_fail("%s is a binary format, and the output is a terminal; use -o FILE or a pipe",
                job->format->name);
    char *problem = lp_export_write(job, destination.stream);
    if (problem) lp_destination_discard(&destination);
    lp_input_check(input, problem);
    lp_destination_close(&destination);
}

static int run(const struct lp_options *options) {
    struct lp_export job = {.format = format_of(options), .window = lp_window_of(options)};
    job.weight = weight_of(options->weight);
    job.detail = options->analysis.detail;
    if (job.detail && job.weight != LP_WEIGHT_CPU)
        lp_fail("only samples of CPU time have native frames; leave out --weight, or --native");
    job.by = options->query.by;
    job.exact = options->exact;
    job.shows_secrets = options->full_command;
    struct lp_input input = lp_input_open(options->operands);
    job.recording = &input.recording;
    lp_input_check(&input, lp_export_read(&job));
    const char *doubt = lp_memory_doubt(&job.model.run, lp_weight_infos[job.weight].memory);
    if (doubt && !job.weights.stacks.count)
        lp_fail("--weight: there is nothing to export. %s", doubt);
    write_export(&job, &input, options->output ? options->output : "-");
    if (job.note) lp_complain("%s", job.note);
    if (job.model.run.lost && job.format->traits & LP_TAKES_WEIGHT)
        lp_complain("%s events were lost, so the profile's %s are too low",
                    lp_show_count(job.model.run.lost).text,
                    lp_weight_infos[job.weight].space ? "bytes" : "times");
    if (!job.model.run.complete)
        lp_complain("%s is cut off or damaged; what comes before that was exported", input.path);
    lp_export_free(&job);
    lp_input_close(&input);
    return 0;
}

const struct lp_command lp_export_command = {
    "export",
    "--format FORMAT [FILE]",
    "write a recording as a picture, or for other tools",
    "Writes a recording, or a window of it, in another format: statemap (JSON), svg (a still "
    "picture), trace (for Perfetto), pprof, or folded (stacks and their time or bytes, for flame "
    "graphs). FILE defaults to the newest recording in the current folder. A statemap is exact up "
    "to a million changes of state and 1,000 coroutine rows, and a trace up to 100 MB; past that "
    "they are "
    "reduced, unless --exact is given.",
    LP_EXPORT_OPTIONS | LP_WINDOW_OPTIONS,
    run};
