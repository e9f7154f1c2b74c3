#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/alloc.h"

/* In a sticky folder such as /tmp, only the owner of a file may replace it. */
static bool may_replace(const char *folder, const struct stat *file) {
    struct stat info;
    return geteuid() == 0 || file->st_uid == geteuid() || stat(folder, &info) != 0 ||
           !(info.st_mode & S_ISVTX) || info.st_uid == geteuid();
}

static const char *check_existing(const char *path, const char *folder) {
    struct stat info;
    if (stat(path, &info) != 0) return errno == ENOENT ? NULL : strerror(errno);
    if (S_ISDIR(info.st_mode)) return strerror(EISDIR);
    if (!S_ISREG(info.st_mode)) return "it is not a regular file";
    if (access(path, W_OK) != 0) return strerror(errno);
    return may_replace(folder, &info) ? NULL : "it belongs to another user";
}

const char *lp_output_open(struct lp_output *output, const char *path) {
    const char *slash = strrchr(path, '/');
    char *folder = slash ? lp_format("%.*s", (int)(slash - path + 1), path) : lp_copy("./");
    const char *problem = check_existing(path, folder);
    *output = (struct lp_output){lp_copy(path), lp_format("%s.luaprof-XXXXXX", folder), -1};
    free(folder);
    if (!problem && (output->fd = mkostemp(output->temporary, O_CLOEXEC)) < 0)
        problem = strerror(errno);
    if (problem) lp_output_close(output);
    return problem;
}

FILE *lp_output_stream(const struct lp_output *output) {
    FILE *stream = lp_must(fdopen(fcntl(output->fd, F_DUPFD_CLOEXEC, 3), "w"));
    static char buffer[1 << 18];
    setvbuf(stream, buffer, _IOFBF, sizeof buffer);
    return stream;
}

int lp_output_commit(struct lp_output *output, FILE *stream) {
    if (stream) {
        int error = fflush(stream) != 0 || ferror(stream) ? errno : 0;
        if (fclose(stream) != 0 && !error) error = errno;
        if (error) return error;
    }
    if (output->temporary && rename(output->temporary, output->path) != 0) return errno;
    free(output->temporary);
    output->temporary = NULL;
    return 0;
}

void lp_output_close(struct lp_output *output) {
    if (output->fd >= 0 && output->temporary) unlink(output->temporary);
    if (output->fd >= 0) close(output->fd);
    free(output->temporary);
    free(output->path);
    *output = (struct lp_output){NULL, NULL, -1};
}
