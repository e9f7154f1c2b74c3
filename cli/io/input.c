#include "cli/io/input.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/message.h"
#include "cli/io/path.h"
#include "cli/io/progress.h"
#include "src/record/format.h"

#define LARGEST_PIPED_GB 1
#define WRITER_WAIT_MS 1000 /* for one to open a named pipe */

static char *newest_recording(void) {
    glob_t found = {0};
    const char *newest = NULL;
    struct timespec latest = {0, 0};
    glob("*" LP_RECORDING_SUFFIX, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat info;
        if (stat(found.gl_pathv[i], &info) != 0 || !S_ISREG(info.st_mode) ||
            info.st_mtim.tv_sec < latest.tv_sec ||
            (info.st_mtim.tv_sec == latest.tv_sec && info.st_mtim.tv_nsec < latest.tv_nsec))
            continue;
        newest = found.gl_pathv[i];
        latest = info.st_mtim;
    }
    if (!newest)
        lp_fail("there is no recording (*" LP_RECORDING_SUFFIX
                ") in this folder; name one, or make "
                "one with 'luaprof run'");
    char *path = lp_copy(newest);
    globfree(&found);
    return path;
}

/* Of a recording or a statemap. So a wrong stream is refused at once, however long it is. */
static bool may_be_input(char first) {
    return first == LP_FORMAT_MAGIC[0] || (first && strchr("{[ \t\r\n\xef", first));
}

/* A program, or its folder, often has the name that its recording was given. */
static bool is_something_else(const char *name) {
    struct stat info;
    char first = 0;
    if (stat(name, &info) != 0 || S_ISDIR(info.st_mode)) return true;
    int fd = S_ISREG(info.st_mode) ? open(name, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) return false;
    bool is_else = read(fd, &first, 1) == 1 && !may_be_input(first);
    close(fd);
    return is_else;
}

/* The NAME of `run -o NAME` stands for its recording. */
static char *named_recording(const char *name) {
    if (strcmp(name, "-") == 0) return lp_copy("/dev/stdin");
    char *full = lp_format("%s" LP_RECORDING_SUFFIX, name);
    if (access(full, F_OK) == 0 && is_something_else(name)) return full;
    free(full);
    return lp_copy(name);
}

static ssize_t read_part(int pipe, char *part, size_t most) {
    ssize_t size;
    while ((size = read(pipe, part, most)) < 0 && errno == EAGAIN)
        poll(&(struct pollfd){pipe, POLLIN}, 1, -1);
    return size;
}

/* Readers go over a file more than once, so what a pipe brings is kept. Closes the pipe. */
static int spool(int pipe, const char *path) {
    static char part[1 << 16];
    int fd = memfd_create("luaprof-input", MFD_CLOEXEC);
    ssize_t size, total = 0;
    poll(&(struct pollfd){pipe, POLLIN}, 1, WRITER_WAIT_MS);
    while ((size = read_part(pipe, part, sizeof part))) {
        if (fd < 0 || size < 0 || write(fd, part, (size_t)size) != size)
            lp_fail("cannot read %s: %s", path, strerror(errno));
        if ((total += size) > (ssize_t)LARGEST_PIPED_GB << 30)
            lp_fail("cannot read %s: a pipe may bring at most %d GB; save it as a file", path,
                    LARGEST_PIPED_GB);
        if (total == size && !may_be_input(part[0])) break;
    }
    if (!total) lp_fail("cannot read %s: nothing was written to it", path);
    close(pipe);
    return fd;
}

struct lp_input lp_input_open(char *const *operands) {
    if (operands[0] && operands[1])
        lp_fail("one recording at a time: '%s' is a second", operands[1]);
    char *path = operands[0] ? named_recording(operands[0]) : newest_recording();
    struct stat info;
    int fd = lp_path_open(path, O_RDONLY | O_NONBLOCK);
    if (fd < 0) lp_fail("cannot open %s: %s", path, strerror(errno));
    if (fstat(fd, &info) == 0 && (S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode)))
        fd = spool(fd, path);
    lp_progress_begin();
    return (struct lp_input){path, {fd, .progress = lp_progress_of_replay}};
}

void lp_input_check(const struct lp_input *input, char *problem) {
    char cause[512];
    if (!problem) return;
    snprintf(cause, sizeof cause, "%s", problem);
    free(problem);
    lp_fail("cannot read %s: %s", input->path, cause);
}

void lp_input_close(struct lp_input *input) {
    close(input->recording.fd);
    free(input->path);
}
