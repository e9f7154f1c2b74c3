#include "cli/io/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/message.h"
#include "cli/io/path.h"

static _Noreturn void refuse(const char *path, int error) {
    lp_fail("cannot write %s: %s", path, strerror(error));
}

bool lp_is_standard_output(const char *path) {
    return path && lp_path_descriptor(path, STDOUT_FILENO) == STDOUT_FILENO;
}

bool lp_is_stream(const char *path) {
    struct stat info;
    return lp_path_descriptor(path, STDOUT_FILENO) >= 0 ||
           (stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode));
}

static void refuse_same(const char *path, const char *other) {
    char *left = lp_path_resolve(path), *right = lp_path_resolve(other);
    bool is_same = strcmp(left, right) == 0;
    free(left);
    free(right);
    if (is_same) lp_fail("cannot write %s: this command needs that file for something else", path);
}

static FILE *open_stream(const char *path) {
    if (lp_is_standard_output(path)) return stdout;
    int fd = lp_path_open(path, O_WRONLY);
    if (fd < 0) refuse(path, errno);
    return lp_must(fdopen(fd, "w"));
}

static mode_t public_mode(const char *path) {
    struct stat info;
    if (stat(path, &info) == 0) return info.st_mode & 0777;
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static struct lp_output open_file(const char *path, enum lp_audience audience) {
    struct lp_output output;
    char *target = audience == LP_PUBLIC ? lp_path_resolve(path) : lp_copy(path);
    const char *problem = lp_output_open(&output, target);
    free(target);
    if (problem) lp_fail("cannot write %s: %s", path, problem);
    if (audience == LP_PUBLIC) fchmod(output.fd, public_mode(path));
    return output;
}

/* A named pipe is not opened, since its reader would take the close for the end. */
void lp_destination_try(const char *path, const char *const *others) {
    if (!path || lp_is_standard_output(path)) return;
    if (!path[0]) lp_fail("the name of a file to write is empty");
    if (lp_path_descriptor(path, STDOUT_FILENO) >= 0) {
        fclose(open_stream(path));
    } else if (lp_is_stream(path)) {
        if (access(path, W_OK) != 0) refuse(path, errno);
    } else {
        for (; *others; others++) refuse_same(path, *others);
        struct lp_output output = open_file(path, LP_PUBLIC);
        lp_output_close(&output);
    }
}

struct lp_destination lp_destination_open(const char *path, enum lp_audience audience) {
    if (lp_is_stream(path)) return (struct lp_destination){open_stream(path), path, {.fd = -1}};
    struct lp_output file = open_file(path, audience);
    return (struct lp_destination){lp_output_stream(&file), path, file};
}

bool lp_destination_close(struct lp_destination *destination) {
    bool is_file = destination->file.path;
    if (destination->stream == stdout) {
        lp_finish_output();
        return false;
    }
    int error = lp_output_commit(&destination->file, destination->stream);
    lp_output_close(&destination->file);
    if (error) refuse(destination->path, error);
    return is_file;
}

void lp_destination_discard(struct lp_destination *destination) {
    lp_output_close(&destination->file);
}
