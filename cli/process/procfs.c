#include "cli/process/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "src/wire/kernel.h"
#include "src/wire/peer.h"

#define PF_EXITING 4 /* among the kernel's flags of a task */

#define FORMAT_PATH(path, format)                                                                  \
    char path[PATH_MAX];                                                                           \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    vsnprintf(path, sizeof path, format, arguments);                                               \
    va_end(arguments)

static size_t terminate(char *out, ssize_t length) {
    out[length > 0 ? length : 0] = '\0';
    return length > 0 ? (size_t)length : 0;
}

bool lp_has_proc(void) {
    static enum { UNASKED, ABSENT, PRESENT } answer;
    if (answer == UNASKED) {
        char own[16];
        terminate(own, readlink("/proc/self", own, sizeof own - 1));
        answer = strtol(own, NULL, 10) == getpid() ? PRESENT : ABSENT;
    }
    return answer == PRESENT;
}

/* In the /proc of another pid namespace, an id means another process. */
static bool is_misleading(const char *path) {
    bool misleads =
        strncmp(path, "/proc/", 6) == 0 && path[6] >= '0' && path[6] <= '9' && !lp_has_proc();
    if (misleads) errno = ENOENT;
    return misleads;
}

size_t lp_read_file(char *out, size_t size, const char *format, ...) {
    FORMAT_PATH(path, format);
    int fd = is_misleading(path) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return terminate(out, 0);
    ssize_t length = read(fd, out, size - 1);
    int saved = errno;
    close(fd);
    errno = saved;
    return terminate(out, length);
}

size_t lp_read_link(char *out, size_t size, const char *format, ...) {
    FORMAT_PATH(path, format);
    return terminate(out, is_misleading(path) ? -1 : readlink(path, out, size - 1));
}

/* A number in a stat line, or 0. `at` is the space before field 3. */
static uint64_t stat_field(const char *at, int number) {
    for (int field = 3; at && field < number; field++) at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

/* The name is in parentheses, and may itself hold any character. */
bool lp_parse_task_status(const char *stat_text, struct lp_task_status *status) {
    const char *open = strchr(stat_text, '('), *close = strrchr(stat_text, ')');
    if (!open || !close || close < open || !close[1] || !close[2]) return false;
    snprintf(status->name, sizeof status->name, "%.*s", (int)(close - open - 1), open + 1);
    status->state = close[2];
    status->parent = (pid_t)strtol(close + 3, NULL, 10);
    status->is_ending = stat_field(close + 1, 9) & PF_EXITING || lp_task_is_dead(status);
    status->stack_start = stat_field(close + 1, 28);
    return true;
}

static bool has_vanished(pid_t pid, pid_t tid) {
    return syscall(SYS_tgkill, pid, tid, 0) != 0 && errno == ESRCH;
}

/* A thread that vanishes while its line is made has a line all the same, with no parent. */
bool lp_task_status(pid_t pid, pid_t tid, struct lp_task_status *status) {
    char text[1024];
    struct lp_task_status found;
    lp_read_file(text, sizeof text, "/proc/%d/task/%d/stat", pid, tid);
    if (!lp_parse_task_status(text, &found) || (!found.parent && has_vanished(pid, tid)))
        return false;
    *status = found;
    return true;
}

bool lp_task_is_gone(pid_t pid, pid_t tid) {
    struct lp_task_status status;
    return lp_task_status(pid, tid, &status) ? lp_task_is_dead(&status) : has_vanished(pid, tid);
}

#define STATUS_SIZE 8192

/* What follows a field's name, or NULL. */
static const char *read_field(pid_t id, const char *field, char text[STATUS_SIZE]) {
    char key[32];
    snprintf(key, sizeof key, "\n%s:", field);
    lp_read_file(text, STATUS_SIZE, "/proc/%d/status", id);
    const char *line = strstr(text, key);
    return line ? line + strlen(key) : NULL;
}

long lp_status_field(pid_t id, const char *field) {
    char text[STATUS_SIZE];
    const char *value = read_field(id, field, text);
    if (!value) return -1;
    const char *last = strchrnul(value, '\n');
    while (last[-1] >= '0' && last[-1] <= '9') last--;
    return strtol(last, NULL, 10);
}

uint64_t lp_status_signals(pid_t id, const char *field) {
    char text[STATUS_SIZE];
    const char *value = read_field(id, field, text);
    return value ? strtoull(value, NULL, 16) : 0;
}

static bool is_ancestor(pid_t pid, const struct lp_map *roots) {
    return pid == getpid() || lp_map_get(roots, (uint64_t)pid);
}

enum lp_kinship lp_kinship_of(pid_t pid, pid_t tid, const struct lp_map *roots) {
    struct lp_task_status status;
    for (int steps = 0; steps < 4096; steps++) {
        if (!lp_task_status(pid, tid, &status))
            return has_vanished(pid, tid) ? LP_GONE : LP_STRANGER;
        if (lp_map_get(roots, (uint64_t)pid)) return LP_DESCENDANT;
        /* If an ancestor ends meanwhile, the process has a new parent: start again. */
        while (status.parent > 0 && !is_ancestor(status.parent, roots) && ++steps < 4096)
            if (!lp_task_status(status.parent, status.parent, &status)) break;
        if (is_ancestor(status.parent, roots)) return LP_DESCENDANT;
        if (status.parent <= 0 || !kill(status.parent, 0) || errno != ESRCH) break;
    }
    return LP_STRANGER;
}

uint64_t lp_pid_namespace(pid_t pid) {
    char path[48] = "/proc/self/ns/pid";
    struct stat info;
    if (pid) snprintf(path, sizeof path, "/proc/%d/ns/pid", pid);
    return !is_misleading(path) && stat(path, &info) == 0 ? info.st_ino : 0;
}

pid_t *lp_list_threads(pid_t pid) {
    char folder[48] = "/proc";
    LP_ARRAY(pid_t) ids = {0};
    if (pid) snprintf(folder, sizeof folder, "/proc/%d/task", pid);
    DIR *listing = lp_has_proc() ? opendir(folder) : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0) *LP_APPEND(ids) = id;
    }
    if (listing) closedir(listing);
    *LP_APPEND(ids) = 0;
    return ids.items;
}

pid_t lp_live_thread(pid_t pid) {
    struct lp_task_status status;
    pid_t *tids = lp_list_threads(pid), *tid = tids;
    while (*tid && (!lp_task_status(pid, *tid, &status) || status.is_ending)) tid++;
    pid_t found = *tid ? *tid : pid;
    free(tids);
    return found;
}

static pid_t find_inner(pid_t pid, uint64_t namespace, pid_t inner) {
    pid_t *ids = lp_list_threads(pid), *id = ids;
    while (*id && ((namespace && lp_pid_namespace(*id) != namespace) ||
                   lp_status_field(*id, "NSpid") != inner))
        id++;
    pid_t found = *id;
    free(ids);
    return found;
}

pid_t lp_outer_pid(uint64_t namespace, pid_t inner) {
    return find_inner(0, namespace, inner);
}

pid_t lp_outer_tid(pid_t pid, pid_t inner) {
    return find_inner(pid, 0, inner);
}

pid_t lp_latest_pid(void) {
    char text[128];
    static int fd = -1; /* kept open, since it is read every few milliseconds */
    if (fd < 0) fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    terminate(text, fd < 0 ? -1 : pread(fd, text, sizeof text - 1, 0));
    const char *last = strrchr(text, ' ');
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

/* A wait with a timeout goes on under this number after a stop, and only its arguments tell. */
static long restarted_call(const uint64_t arguments[3]) {
    uint64_t futex_wait = arguments[1] & (uint64_t)FUTEX_CMD_MASK;
    if (arguments[0] <= CLOCK_TAI && !arguments[1] && arguments[2] > INT32_MAX)
        return SYS_clock_nanosleep;
    if (arguments[1] >= FUTEX_PRIVATE_FLAG &&
        (futex_wait == FUTEX_WAIT || futex_wait == FUTEX_WAIT_BITSET))
        return SYS_futex;
#ifdef SYS_poll
    if (arguments[1] <= INT32_MAX && arguments[2] <= UINT32_MAX) return SYS_poll;
#endif
    return SYS_nanosleep;
}

long lp_sleeping_syscall(pid_t pid, pid_t tid, uint64_t arguments[LP_SYSCALL_WORDS]) {
    char text[256], *at;
    lp_read_file(text, sizeof text, "/proc/%d/task/%d/syscall", pid, tid);
    long number = strtol(text, &at, 10);
    if (at == text) return text[0] ? LP_TASK_RUNS : -1;
    for (int i = 0; i < LP_SYSCALL_WORDS; i++) arguments[i] = strtoull(at, &at, 16);
    return number == SYS_restart_syscall ? restarted_call(arguments) : number;
}

/* A socket's peer is only known to those who hold it, so it is borrowed for a moment. */
static void name_peer(pid_t pid, int fd, char *out, size_t size) {
    char peer[128] = "";
    int process = (int)syscall(SYS_pidfd_open, pid, 0);
    int copy = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    if (copy >= 0) {
        lp_peer_name(copy, peer, sizeof peer);
        close(copy);
    }
    if (process >= 0) close(process);
    if (peer[0]) snprintf(out, size, "%s", peer);
}

/* The file, pipe or peer behind another process's descriptor. */
static void name_descriptor(pid_t pid, pid_t tid, int fd, char *out, size_t size) {
    if (!lp_read_link(out, size, "/proc/%d/task/%d/fd/%d", pid, tid, fd))
        snprintf(out, size, "fd %d", fd);
    else if (strncmp(out, "socket:", 7) == 0)
        name_peer(pid, fd, out, size);
}

static void name_address(struct lp_memory *memory, uint64_t subject, char *out, size_t size) {
    struct sockaddr_storage address = {0};
    if (memory->read(memory, lp_subject_pointer(subject), &address, lp_subject_size(subject)))
        lp_address_name(&address, out, size);
}

void lp_subject_name(struct lp_memory *memory, pid_t pid, pid_t tid, enum lp_subject kind,
                     uint64_t subject, char *out, size_t size) {
    int fd = kind == LP_SUBJECT_FD ? (int)subject : -1;
    out[0] = '\0';
    if (kind == LP_SUBJECT_PATH) lp_peek_text(memory, subject, out, size);
    if (kind == LP_SUBJECT_ADDRESS) name_address(memory, subject, out, size);
    if (kind == LP_SUBJECT_POLL && !memory->read(memory, subject, &fd, sizeof fd)) return;
    if (fd >= 0) name_descriptor(pid, tid, fd, out, size);
}
