#include "cli/io/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "src/base/alloc.h"

#define MAX_LINKS 40 /* as the kernel has it */

/* Its last part stays as it is, even if that is a link. */
static char *in_real_folder(const char *path) {
    const char *name = basename(path);
    char *folder = lp_format("%.*s.", (int)(name - path), path), *real = realpath(folder, NULL);
    char *whole = real ? lp_format("%s/%s", real, name) : lp_copy(path);
    free(real);
    free(folder);
    return whole;
}

/* realpath alone would follow a stranger's link in /tmp, where the kernel refuses to. */
char *lp_path_resolve(const char *path) {
    char *whole = access(path, F_OK) == 0 ? realpath(path, NULL) : NULL;
    return whole ? whole : in_real_folder(path);
}

static int number_in(const char *folder, const char *path) {
    size_t length = strlen(folder);
    if (strncmp(path, folder, length) != 0) return -1;
    size_t digits = strspn(path + length, "0123456789");
    return digits && digits < 10 && !path[length + digits] ? (int)strtol(path + length, NULL, 10)
                                                           : -1;
}

/* By its spelling, which needs no /proc. */
static int descriptor_spelt(const char *path) {
    static const char *const standard[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (strcmp(path, standard[fd]) == 0) return fd;
    int fd = number_in("/dev/fd/", path);
    return fd >= 0 ? fd : number_in("/proc/self/fd/", path);
}

int lp_path_descriptor(const char *path, int standard) {
    int fd = strcmp(path, "-") == 0 ? standard : descriptor_spelt(path);
    char *at = lp_copy(path), target[PATH_MAX];
    for (int links = 0; fd < 0 && links < MAX_LINKS; links++) {
        ssize_t length = readlink(at, target, sizeof target);
        if (length <= 0) break;
        int kept = target[0] == '/' ? 0 : (int)(basename(at) - at);
        char *next = lp_format("%.*s%.*s", kept, at, (int)length, target);
        free(at);
        fd = descriptor_spelt(at = next);
    }
    free(at);
    return fd;
}

/* Our own descriptors all close on exec, and an inherited one cannot. */
int lp_path_open(const char *path, int flags) {
    bool reads = (flags & O_ACCMODE) == O_RDONLY;
    int fd = lp_path_descriptor(path, reads ? STDIN_FILENO : STDOUT_FILENO);
    if (fd < 0) return open(path, flags | O_CLOEXEC | O_NOCTTY);
    if (fcntl(fd, F_GETFD) == 0 &&
        (fcntl(fd, F_GETFL) & O_ACCMODE) != (reads ? O_WRONLY : O_RDONLY))
        return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    errno = EBADF;
    return -1;
}
