#include "cli/attach/channel.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

#include "cli/process/procfs.h"

/* The same open file, for the caller to close; or -1. */
static int copy_of(pid_t pid, int fd) {
    int copy = -1;
#ifdef SYS_pidfd_getfd
    int process = (int)syscall(SYS_pidfd_open, pid, 0);
    if (process < 0) return -1;
    copy = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    close(process);
#endif
    return copy;
}

static bool has_timeout(int socket, int option) {
    struct timeval timeout = {0, 0};
    getsockopt(socket, SOL_SOCKET, option, &timeout, &(socklen_t){sizeof timeout});
    return timeout.tv_sec || timeout.tv_usec;
}

static bool has_stream_protocol(const char *path) {
    char name[32] = "";
    getxattr(path, "system.sockprotoname", name, sizeof name - 1);
    return strstr(name, "TCP") || strstr(name, "STREAM");
}

static struct lp_channel of_socket(int copy, const char *path) {
    int type = 0;
    if (getsockopt(copy, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0)
        return (struct lp_channel){true, has_stream_protocol(path)};
    return (struct lp_channel){true, type == SOCK_STREAM, has_timeout(copy, SO_RCVTIMEO),
                               has_timeout(copy, SO_SNDTIMEO)};
}

/* The master of a pseudo-terminal shows the other side's modes, and has no timeout itself. */
static struct lp_channel of_device(int copy) {
    struct termios modes;
    char name[32];
    if (tcgetattr(copy, &modes) != 0) return (struct lp_channel){0};
    bool is_timed = !(modes.c_lflag & ICANON) && modes.c_cc[VTIME] && !modes.c_cc[VMIN];
    return (struct lp_channel){false, true, is_timed && ptsname_r(copy, name, sizeof name) != 0};
}

static bool is_blocking(pid_t pid, pid_t tid, int fd) {
    char text[128];
    lp_read_file(text, sizeof text, "/proc/%d/task/%d/fdinfo/%d", pid, tid, fd);
    const char *flags = strstr(text, "flags:");
    return flags && !(strtol(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

/* A file on a disk is never copied, since closing the copy might flush it. */
struct lp_channel lp_channel_of(pid_t pid, pid_t tid, int fd) {
    char *path = lp_format("/proc/%d/task/%d/fd/%d", pid, tid, fd);
    struct statx info = {0};
    statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &info);
    struct lp_channel channel = {.is_blocking_stream = S_ISFIFO(info.stx_mode)};
    if (S_ISSOCK(info.stx_mode) || S_ISCHR(info.stx_mode)) {
        int copy = copy_of(pid, fd);
        channel = S_ISSOCK(info.stx_mode) ? of_socket(copy, path) : of_device(copy);
        if (copy >= 0) close(copy);
    }
    channel.is_blocking_stream = channel.is_blocking_stream && is_blocking(pid, tid, fd);
    free(path);
    return channel;
}
