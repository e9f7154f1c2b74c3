#include "cli/io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/message.h"
#include "src/base/alloc.h"
#include "src/wire/stamp.h"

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

static void do_nothing(int number) {
    (void)number;
}

/* Then a write past a limit on file size fails, and can be reported. A program that we start would
 * inherit SIG_IGN, but not a handler. */
static void survive_file_limit(void) {
    struct sigaction action;
    if (sigaction(SIGXFSZ, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = do_nothing}, NULL);
}

struct own_link {
    char path[32];
};

static struct own_link link_to(int fd) {
    struct own_link link;
    snprintf(link.path, sizeof link.path, "/proc/self/fd/%d", fd);
    return link;
}

/* A file without a name gets one through /proc. */
static bool create(struct lp_output *output, const char *folder) {
    output->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (output->fd >= 0 && access(link_to(output->fd).path, F_OK) == 0) return true;
    if (output->fd >= 0) close(output->fd);
    output->fd = mkostemp(output->temporary, O_CLOEXEC);
    return output->is_linked = output->fd >= 0;
}

static bool link_as(const struct lp_output *output, const char *path) {
    return linkat(AT_FDCWD, link_to(output->fd).path, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* A link cannot replace a file, so for that it has the temporary name between two calls. */
static bool give_name(struct lp_output *output) {
    if (!output->is_linked) {
        if (link_as(output, output->path)) return true;
        if (errno != EEXIST) return false;
        char *random = output->temporary + strlen(output->temporary) - strlen("XXXXXX");
        uint64_t attempt = lp_monotonic();
        do sprintf(random, "%06x", (unsigned)(attempt++ & 0xffffff));
        while (!(output->is_linked = link_as(output, output->temporary)) && errno == EEXIST);
    }
    return output->is_linked && rename(output->temporary, output->path) == 0;
}

const char *lp_output_open(struct lp_output *output, const char *path) {
    const char *slash = strrchr(path, '/');
    char *folder = slash ? lp_format("%.*s", (int)(slash - path + 1), path) : lp_copy("./");
    const char *problem = check_existing(path, folder);
    *output = (struct lp_output){lp_copy(path), lp_format("%s.luaprof-XXXXXX", folder), -1};
    survive_file_limit();
    if (!problem && !create(output, folder)) problem = strerror(errno);
    free(folder);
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
        int error = lp_flush_error(stream);
        if (fclose(stream) != 0 && !error) error = errno;
        if (error) return error;
    }
    if (output->temporary && !give_name(output)) return errno;
    free(output->temporary);
    output->temporary = NULL;
    return 0;
}

bool lp_output_has_name(const struct lp_output *output) {
    struct stat own, named;
    return fstat(output->fd, &own) == 0 && stat(output->path, &named) == 0 &&
           own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

int lp_output_scratch(void) {
    const char *folder = getenv("TMPDIR");
    int fd = open(folder && folder[0] ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    survive_file_limit();
    return fd >= 0 ? fd : memfd_create("luaprof", MFD_CLOEXEC);
}

void lp_output_close(struct lp_output *output) {
    if (output->is_linked && output->temporary) unlink(output->temporary);
    if (output->fd >= 0) close(output->fd);
    free(output->temporary);
    free(output->path);
    *output = (struct lp_output){NULL, NULL, -1};
}
