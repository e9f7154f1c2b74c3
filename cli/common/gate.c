#include "cli/common/gate.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/message.h"
#include "cli/io/output.h"

bool lp_gate_is_standard_output(const char *path) {
    return path && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0);
}

static bool is_stream(const char *path) {
    struct stat info;
    return lp_gate_is_standard_output(path) || strcmp(path, "/dev/stderr") == 0 ||
           strncmp(path, "/dev/fd/", 8) == 0 ||
           (stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode));
}

/* One spelling for each file, whether it exists yet or not. */
static char *resolved(const char *path) {
    char *whole = realpath(path, NULL);
    if (whole) return whole;
    const char *name = basename(path);
    char *folder = lp_format("%.*s.", (int)(name - path), path), *real = realpath(folder, NULL);
    whole = lp_format("%s/%s", real ? real : folder, name);
    free(real);
    free(folder);
    return whole;
}

static void refuse_same(const char *path, const char *other) {
    char *left = resolved(path), *right = resolved(other);
    bool is_same = strcmp(left, right) == 0;
    free(left);
    free(right);
    if (is_same) lp_fail("cannot write %s: this command needs that file for something else", path);
}

static struct lp_output open_file(const char *path) {
    struct lp_output output;
    char *target = resolved(path); /* a symbolic link stays one */
    const char *problem = lp_output_open(&output, target);
    free(target);
    if (problem) lp_fail("cannot write %s: %s", path, problem);
    return output;
}

void lp_gate_try_path(const char *path, const char *const *others) {
    if (!path || lp_gate_is_standard_output(path)) return;
    if (!path[0]) lp_fail("the name of a file to write is empty");
    if (is_stream(path)) {
        if (access(path, W_OK) != 0) lp_fail("cannot write %s: %s", path, strerror(errno));
        return;
    }
    for (; *others; others++) refuse_same(path, *others);
    struct lp_output output = open_file(path);
    lp_output_close(&output);
}

void lp_gate_prepare(const struct lp_options *options, const char *const *inputs) {
    lp_gate_try_path(options->junit, inputs);
    lp_gate_try_path(options->markdown, inputs);
    lp_gate_try_path(options->junit, (const char *[]){options->markdown, NULL});
}

static mode_t mode_for(const char *path) {
    struct stat info;
    if (stat(path, &info) == 0) return info.st_mode & 0777;
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static int write_file(const char *path, const char *text) {
    struct lp_output output = open_file(path);
    FILE *stream = lp_output_stream(&output);
    fchmod(output.fd, mode_for(path));
    fputs(text, stream);
    int error = lp_output_commit(&output, stream);
    lp_output_close(&output);
    return error;
}

static int write_stream(const char *path, const char *text) {
    FILE *stream = lp_gate_is_standard_output(path) ? stdout : fopen(path, "ae");
    if (!stream) return errno;
    int error = fputs(text, stream) < 0 || fflush(stream) != 0 ? errno : 0;
    if (stream != stdout) fclose(stream);
    return error;
}

void lp_gate_write(const char *path, const char *text) {
    int error = is_stream(path) ? write_stream(path, text) : write_file(path, text);
    if (error) lp_fail("cannot write %s: %s", path, strerror(error));
}

static void write_as(const char *path, const struct lp_outcome *outcome,
                     void (*format)(const struct lp_outcome *, FILE *)) {
    if (!path) return;
    char *text = NULL;
    size_t size = 0;
    FILE *out = lp_must(open_memstream(&text, &size));
    format(outcome, out);
    fclose(out);
    lp_gate_write(path, text);
    free(text);
}

FILE *lp_gate_terminal(const struct lp_options *options) {
    return lp_gate_is_standard_output(options->junit) ||
                   lp_gate_is_standard_output(options->markdown)
               ? stderr
               : stdout;
}

int lp_gate_finish(const struct lp_options *options, struct lp_outcome *outcome, FILE *terminal) {
    static const int statuses[] = {
        [LP_PASSED] = 0, [LP_FAILED_GATE] = LP_EXIT_BROKEN, [LP_NO_VERDICT] = LP_EXIT_NO_VERDICT};
    int status = statuses[outcome->verdict];
    write_as(options->junit, outcome, lp_outcome_write_junit);
    write_as(options->markdown, outcome, lp_outcome_write_markdown);
    if (terminal == stdout) terminal = lp_gate_terminal(options);
    if (terminal) lp_outcome_print(outcome, lp_screen_of(terminal), terminal);
    lp_finish_output();
    lp_outcome_free(outcome);
    return status;
}
