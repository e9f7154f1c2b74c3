/* view.c: luaprof view. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/destination.h"
#include "cli/io/input.h"
#include "cli/io/message.h"
#include "cli/io/spare.h"
#include "cli/options/options.h"
#include "src/base/text.h"
#include "src/record/format.h"
#include "src/view/counterparts.h"
#include "src/view/foreign.h"
#include "src/view/recorded.h"

/* The page before and after its data. The build makes them from viewer/. */
extern const char lp_page_head[], lp_page_tail[];

struct source {
    struct lp_input input;
    struct lp_statemap_file *statemap; /* NULL for a recording */
    uint64_t start, length;            /* by the wall clock, and in nanoseconds */
    struct lp_sheet sheet;             /* without facts if it lies outside the window */
    struct lp_view_version version;    /* only if it is one of two recordings */
    bool is_compared;
};

static void parse_statemap(struct source *source, size_t size) {
    void *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, source->input.recording.fd, 0);
    if (text == MAP_FAILED) lp_fail("cannot read %s: %s", source->input.path, strerror(errno));
    source->statemap = lp_alloc(sizeof *source->statemap);
    lp_input_check(&source->input, lp_statemap_parse(source->statemap, text, size,
                                                     source->input.recording.progress));
    munmap(text, size);
    source->start = source->statemap->start;
    source->length = source->statemap->end;
}

/* What is not plainly something else goes to the recording's reader, which explains its faults. */
static void open_source(struct source *source, char *path) {
    struct stat info;
    char first = LP_FORMAT_MAGIC[0];
    source->input = lp_input_open((char *[]){path, NULL});
    int fd = source->input.recording.fd;
    if (fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && pread(fd, &first, 1, 0) == 1 &&
        first != LP_FORMAT_MAGIC[0]) {
        parse_statemap(source, (size_t)info.st_size);
        return;
    }
    struct lp_model model;
    lp_model_init(&model, (struct lp_window){0, 1});
    char *problem = lp_replay(&source->input.recording, &model);
    source->start = model.run.wall_start;
    source->length = source->input.recording.length;
    lp_model_free(&model);
    lp_input_check(&source->input, problem);
}

/* The inputs share the size of one page. Returns whether any of this one lies in the window. */
static bool make_sheet(struct source *source, uint64_t origin, size_t sharers,
                       const struct lp_options *options) {
    struct lp_window window = lp_window_of(options);
    struct lp_limits limits = LP_VIEW_LIMITS;
    uint64_t offset = source->start - origin;
    if (window.end <= offset || (window.begin > offset && window.begin - offset >= source->length))
        return false;
    window = (struct lp_window){window.begin - LP_MIN(window.begin, offset), window.end - offset};
    limits.data /= sharers;
    lp_sheet_init(&source->sheet, source->input.path, offset);
    source->sheet.shows_secrets = options->full_command;
    if (source->is_compared) source->sheet.version = &source->version;
    if (source->statemap)
        lp_sheet_of_statemap(&source->sheet, source->statemap, window, LP_FOREIGN_PIECES / sharers);
    else
        lp_input_check(&source->input,
                       lp_sheet_of_recording(&source->sheet, &source->input.recording, window,
                                             options->analysis, limits));
    if (source->sheet.is_cut_off)
        lp_complain("%s is cut off or damaged; the page shows what comes before that",
                    source->input.path);
    return true;
}

static void make_sheets(struct source *sources, size_t count, const struct lp_options *options) {
    uint64_t origin = UINT64_MAX, length = 0;
    bool any = false, is_pair = count == 2 && !sources[0].statemap && !sources[1].statemap;
    for (size_t i = 0; i < count; i++) origin = LP_MIN(origin, sources[i].start);
    for (size_t i = 0; i < count; i++) {
        sources[i].is_compared = is_pair;
        any |= make_sheet(&sources[i], origin, count, options);
        length = LP_MAX(length, sources[i].start - origin + sources[i].length);
    }
    if (is_pair && sources[0].sheet.facts && sources[1].sheet.facts)
        lp_view_add_counterparts(sources[0].sheet.facts, &sources[0].version, &sources[1].version);
    if (!any)
        lp_fail("nothing was recorded in the window from %s; the input is %s long",
                lp_show_time(options->begin).text, lp_show_time(length).text);
}

static void write_page(struct source *sources, size_t count, FILE *out) {
    fputs(lp_page_head, out);
    for (size_t i = 0; i < count; i++)
        if (sources[i].sheet.facts) lp_sheet_write(&sources[i].sheet, out);
    fputs(lp_page_tail, out);
}

/* In the current folder, since the input's may not be ours to write to. */
static char *page_name(const char *input) {
    const char *name = basename(input), *dot = strrchr(name, '.');
    return lp_format("%.*s.html", (int)(dot && dot > name ? dot - name : (ptrdiff_t)strlen(name)),
                     name);
}

/* Only a whole replay names all of a recording's sources. A new file or a page needs none. */
static void spare_source(struct source *source, const char *path) {
    struct lp_model model;
    lp_spare_input(path, source->input.recording.fd);
    if (source->statemap || !lp_foreign(path, LP_A_PAGE)) return;
    lp_model_init(&model, LP_WHOLE);
    lp_input_check(&source->input, lp_replay(&source->input.recording, &model));
    lp_spare_sources(path, &model);
    lp_model_free(&model);
}

static void spare_files(struct source *sources, size_t count, const char *path, bool is_derived) {
    const char *problem = is_derived ? lp_foreign(path, LP_A_PAGE) : NULL;
    if (problem) lp_fail("cannot write %s: %s", path, problem);
    lp_spare_command(path, (char *[]){NULL});
    for (size_t i = 0; i < count; i++) spare_source(&sources[i], path);
}

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && value[0];
}

/* The browser is left to itself, and keeps none of our streams. */
static void open_in_browser(const char *path) {
    char *absolute = realpath(path, NULL);
    posix_spawn_file_actions_t actions;
    pid_t child;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    if (absolute && (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")) && !is_set("CI"))
        posix_spawnp(&child, "xdg-open", &actions, NULL, (char *[]){"xdg-open", absolute, NULL},
                     environ);
    posix_spawn_file_actions_destroy(&actions);
    free(absolute);
}

static void close_source(struct source *source) {
    if (source->statemap) lp_statemap_file_free(source->statemap);
    free(source->statemap);
    lp_view_version_free(&source->version);
    lp_input_close(&source->input);
}

static int run(const struct lp_options *options) {
    static struct source *volatile sources; /* a failure exits with both, which is no leak */
    static char *volatile path;
    size_t count = 1;
    while (options->operands[0] && options->operands[count]) count++;
    sources = lp_alloc(count * sizeof *sources);
    for (size_t i = 0; i < count; i++) open_source(&sources[i], options->operands[i]);
    path = options->output ? lp_copy(options->output) : page_name(sources[0].input.path);
    spare_files(sources, count, path, !options->output);
    make_sheets(sources, count, options);
    struct lp_destination destination = lp_destination_open(path, LP_PRIVATE);
    write_page(sources, count, destination.stream);
    if (lp_destination_close(&destination)) {
        lp_complain("wrote %s, which any browser opens", path);
        if (!options->no_open) open_in_browser(path);
    }
    for (size_t i = 0; i < count; i++) close_source(&sources[i]);
    free(sources);
    free(path);
    return 0;
}

const struct lp_command lp_view_command = {
    "view",
    "[FILE...]",
    "write an interactive page of findings, states and flame graphs",
    "Writes one HTML file that works offline, and opens it if there is a desktop. Each FILE is a "
    "recording or any statemap JSON; several are stacked, aligned by the wall clock. The page can "
    "also compare two recordings. FILE defaults "
    "to the newest recording in the current folder.",
    LP_VIEW_OPTIONS | LP_ANALYSE_OPTIONS | LP_WINDOW_OPTIONS,
    run};
