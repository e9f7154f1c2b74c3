#include "cli/attach/channel.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

#include "cli/process/procfs.h"
#include "src/wire/kernel.h"
#include "src/wire/stamp.h"

enum { MEMORY_DEVICES = 1 };
enum { ZERO_DEVICE = 5, FULL_DEVICE = 7, RANDOM_DEVICE, URANDOM_DEVICE };

#define TERMINAL_PIECE 64 /* since Linux 5.11, a read waits for no more, whatever VMIN says */
#define VTIME_UNIT (100 * LP_MS)

/* The same open file, for the caller to close; or -1. */
static int copy_of(pid_t pid, int fd) {
    int process = (int)syscall(SYS_pidfd_open, pid, 0);
    if (process < 0) return -1;
    int copy = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    close(process);
    return copy;
}

static uint64_t timeout_of(int socket, int option) {
    struct timeval timeout = {0, 0};
    getsockopt(socket, SOL_SOCKET, option, &timeout, &(socklen_t){sizeof timeout});
    return LP_MIN((uint64_t)timeout.tv_sec, UINT32_MAX) * LP_SECOND +
           (uint64_t)timeout.tv_usec * LP_US;
}

static bool has_stream_protocol(const char *path) {
    char name[32] = "";
    getxattr(path, "system.sockprotoname", name, sizeof name - 1);
    return strstr(name, "TCP") || strstr(name, "STREAM");
}

static struct lp_channel of_socket(int copy, const char *path) {
    struct lp_channel channel = {.is_socket = true};
    int type = 0, least = 1;
    channel.is_hidden =
        getsockopt(copy, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0;
    channel.is_blocking_stream =
        channel.is_hidden ? has_stream_protocol(path) : type == SOCK_STREAM;
    if (channel.is_hidden) return channel;
    getsockopt(copy, SOL_SOCKET, SO_RCVLOWAT, &least, &(socklen_t){sizeof least});
    channel.least_read = (uint64_t)least;
    channel.read_timeout = timeout_of(copy, SO_RCVTIMEO);
    channel.write_timeout = timeout_of(copy, SO_SNDTIMEO);
    return channel;
}

/* The master of a pseudo-terminal shows the other side's modes, which do not apply to itself. With
 * a VMIN of 1, a read returns at the byte that would start its timer. */
static struct lp_channel of_device(int copy) {
    struct termios modes;
    char name[32];
    struct lp_channel channel = {.is_blocking_stream = tcgetattr(copy, &modes) == 0};
    if (!channel.is_blocking_stream || modes.c_lflag & ICANON ||
        ptsname_r(copy, name, sizeof name) == 0)
        return channel;
    channel.least_read = LP_MIN(modes.c_cc[VMIN], TERMINAL_PIECE);
    if (channel.least_read != 1) channel.read_timeout = modes.c_cc[VTIME] * VTIME_UNIT;
    return channel;
}

static bool is_generator(const struct statx *info) {
    unsigned minor = info->stx_rdev_minor;
    return S_ISCHR(info->stx_mode) && info->stx_rdev_major == MEMORY_DEVICES &&
           (minor == ZERO_DEVICE || (minor >= FULL_DEVICE && minor <= URANDOM_DEVICE));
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
    struct lp_channel channel = {.is_file = S_ISREG(info.stx_mode),
                                 .is_generator = is_generator(&info),
                                 .is_blocking_stream = S_ISFIFO(info.stx_mode)};
    if (S_ISSOCK(info.stx_mode) || (S_ISCHR(info.stx_mode) && !channel.is_generator)) {
        int copy = copy_of(pid, fd);
        channel = S_ISSOCK(info.stx_mode) ? of_socket(copy, path) : of_device(copy);
        if (copy >= 0) close(copy);
    }
    channel.is_blocking_stream = channel.is_blocking_stream && is_blocking(pid, tid, fd);
    free(path);
    return channel;
}
