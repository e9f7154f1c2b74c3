#include "cli/io/destination.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/io/message.h"

static bool is_standard_output(const char *path) {
    return !path || strcmp(path, "-") == 0;
}

void lp_refuse_to_replace(const char *path, int fd) {
    struct stat info, source;
    if (!is_standard_output(path) && stat(path, &info) == 0 && fstat(fd, &source) == 0 &&
        info.st_dev == source.st_dev && info.st_ino == source.st_ino)
        lp_fail("cannot write %s: it is the recording itself", path);
}

struct lp_destination lp_destination_open(const char *path) {
    struct lp_destination destination = {stdout, path, {.fd = -1}};
    struct stat info;
    if (is_standard_output(path)) return destination;
    bool is_stream = strcmp(path, "/dev/stdout") == 0 || strncmp(path, "/dev/fd/", 8) == 0;
    if (stat(path, &info) == 0 && (!S_ISREG(info.st_mode) || is_stream)) {
        if (!freopen(path, "w", stdout)) lp_fail("cannot write %s: %s", path, strerror(errno));
        return destination;
    }
    const char *problem = lp_output_open(&destination.file, path);
    if (problem) lp_fail("cannot write %s: %s", path, problem);
    destination.stream = lp_output_stream(&destination.file);
    return destination;
}

bool lp_destination_close(struct lp_destination *destination) {
    if (!destination->file.path) {
        lp_finish_output();
        return false;
    }
    int error = lp_output_commit(&destination->file, destination->stream);
    lp_output_close(&destination->file);
    if (error) lp_fail("cannot write %s: %s", destination->path, strerror(error));
    return true;
}

void lp_destination_discard(struct lp_destination *destination) {
    if (destination->file.path) lp_output_close(&destination->file);
}
