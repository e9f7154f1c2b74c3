#include "cli/web/outpost.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/io/descriptors.h"
#include "cli/io/message.h"
#include "cli/process/procfs.h"
#include "src/wire/stamp.h"

#define NICENESS 10
#define CPU_SHARE 4         /* it takes one part in this many of a CPU */
#define BURST (500 * LP_MS) /* of rest that it may owe */

/* The first message on the channel. */
struct greeting {
    pid_t pid;
    char problem[508];
};

static struct lp_map adopted; /* the outposts that are our children */

/* Listening */

static void note_address(struct lp_outpost *outpost, const struct sockaddr *address,
                         socklen_t size) {
    char host[64] = "", port[8] = "";
    bool is_v6 = address->sa_family == AF_INET6;
    getnameinfo(address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(outpost->address, sizeof outpost->address, is_v6 ? "[%s]:%s" : "%s:%s", host, port);
    outpost->is_on_loopback = is_v6 ? strcmp(host, "::1") == 0 : strncmp(host, "127.", 4) == 0;
}

void lp_outpost_listen(struct lp_outpost *outpost, const char *host, unsigned port) {
    struct addrinfo wanted = {AI_NUMERICHOST, .ai_socktype = SOCK_STREAM}, *found;
    char service[16];
    snprintf(service, sizeof service, "%u", port);
    if (getaddrinfo(host, service, &wanted, &found) != 0)
        lp_fail("%s: '%s' is not an IP address, such as 127.0.0.1, 0.0.0.0 or [::1]",
                outpost->option, host);
    lp_reserve_standard_descriptors();
    note_address(outpost, found->ai_addr, found->ai_addrlen);
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) != 0 ||
        getsockname(fd, found->ai_addr, &found->ai_addrlen) != 0)
        lp_fail("%s: cannot listen on %s: %s%s", outpost->option, outpost->address, strerror(errno),
                port ? "; name another port, or 0 to get a free one" : "");
    note_address(outpost, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    outpost->listener = fd;
}

/* Starting */

/* As an orphan, it is not taken for a process that the command has started. */
static pid_t fork_orphan(void) {
    pid_t parent = fork();
    if (parent == 0 && fork() != 0) _exit(0);
    if (parent > 0) waitpid(parent, NULL, 0);
    return parent;
}

/* Whoever reads the launcher's output must see its end, though we go on for a moment. */
static void keep_only(int one, int other) {
    int null = open("/dev/null", O_RDWR), last = LP_MAX(one, other);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) dup2(null, fd);
    for (int fd = STDERR_FILENO + 1; fd < last; fd++)
        if (fd != one && fd != other) close(fd);
    lp_close_from(last + 1);
}

/* Ctrl-C is for the program. We end when the launcher does. */
static void step_aside(const struct lp_outpost *outpost, const char *name) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL); /* or its own forks could not be waited for */
    prctl(PR_SET_NAME, name, 0, 0, 0);
    keep_only(outpost->listener, outpost->channel);
}

bool lp_outpost_fork(struct lp_outpost *outpost, const char *name) {
    int ends[2];
    struct greeting greeting = {0, "cannot start the server"};
    if (listen(outpost->listener, SOMAXCONN) != 0)
        lp_fail("%s: cannot listen on %s: %s", outpost->option, outpost->address, strerror(errno));
    pid_t forked =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork_orphan() : -1;
    if (forked < 0) lp_fail("%s: cannot start the server: %s", outpost->option, strerror(errno));
    outpost->channel = ends[forked == 0];
    close(ends[forked != 0]);
    if (forked == 0) {
        step_aside(outpost, name);
        return true;
    }
    recv(outpost->channel, &greeting, sizeof greeting, 0);
    if (greeting.problem[0]) lp_fail("%s: %s", outpost->option, greeting.problem);
    if (waitpid(greeting.pid, NULL, WNOHANG) == 0) lp_map_put(&adopted, (uint64_t)greeting.pid, 1);
    return false;
}

void lp_outpost_report(const struct lp_outpost *outpost, const char *problem) {
    struct greeting greeting = {getpid(), ""};
    if (problem) snprintf(greeting.problem, sizeof greeting.problem, "%s", problem);
    send(outpost->channel, &greeting, sizeof greeting, MSG_NOSIGNAL);
    if (problem) _exit(1);
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    (void)!nice(NICENESS);
}

bool lp_has_only_outposts(void) {
    char children[64], *at = children;
    if (!adopted.count || !lp_read_file(children, sizeof children, "/proc/thread-self/children"))
        return false;
    for (long pid; (pid = strtol(at, &at, 10));)
        if (!lp_map_get(&adopted, (uint64_t)pid)) return false;
    return true;
}

/* The channel */

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

static struct msghdr message_of(struct iovec *text, union control *control) {
    return (struct msghdr){.msg_iov = text,
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof *control};
}

static bool send_file(int channel, const char *path, int fd) {
    union control control = {.room = ""};
    struct iovec text = {(void *)path, strlen(path)};
    struct msghdr message = message_of(&text, &control);
    control.header.cmsg_len = CMSG_LEN(sizeof fd);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    return sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

/* Returns the descriptor, or -1 if the launcher has ended. */
static int receive_file(int channel, char *path) {
    union control control;
    struct iovec text = {path, PATH_MAX - 1};
    struct msghdr message = message_of(&text, &control);
    int fd;
    ssize_t size = recvmsg(channel, &message, 0);
    if (size <= 0 || message.msg_controllen < CMSG_LEN(sizeof fd)) return -1;
    path[size] = '\0';
    memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}

/* A file that waits in the channel stays on the disk, so no more than one ever does. */
void lp_outpost_share(struct lp_outpost *outpost, const struct lp_output *recording) {
    struct stat info;
    int waiting = 0;
    if (!outpost->is_lost && fstat(recording->fd, &info) == 0 &&
        info.st_ino != outpost->shared_file && ioctl(outpost->channel, TIOCOUTQ, &waiting) == 0 &&
        !waiting && send_file(outpost->channel, recording->path, recording->fd))
        outpost->shared_file = info.st_ino;
}

size_t lp_outpost_hear(struct lp_outpost *outpost, char *message, size_t room) {
    ssize_t size = outpost->is_lost ? -1 : recv(outpost->channel, message, room, MSG_DONTWAIT);
    if (size) return size > 0 ? (size_t)size : 0;
    outpost->is_lost = true;
    shutdown(outpost->listener, SHUT_RDWR);
    lp_complain("the server of %s has ended; the recording goes on", outpost->option);
    return 0;
}

void lp_outpost_dismiss(struct lp_outpost *outpost) {
    shutdown(outpost->listener, SHUT_RDWR);
    close(outpost->listener);
    shutdown(outpost->channel, SHUT_RDWR); /* a close could discard what it has yet to read */
}

void lp_outpost_wait(const struct lp_outpost *outpost, int wake, int timeout_ms,
                     struct lp_outpost_news *news) {
    struct pollfd events[] = {{outpost->channel, POLLIN, 0}, {wake, POLLIN, 0}};
    bool has_news = poll(events, LP_COUNT(events), timeout_ms) > 0 && events[0].revents;
    news->fd = has_news ? receive_file(outpost->channel, news->path) : -1;
    news->has_ended = has_news && news->fd < 0;
}

/* Resting */

/* With that of its forks. */
static uint64_t cpu_used(void) {
    struct rusage forks;
    getrusage(RUSAGE_CHILDREN, &forks);
    return lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) +
           (uint64_t)(forks.ru_utime.tv_sec + forks.ru_stime.tv_sec) * LP_SECOND +
           (uint64_t)(forks.ru_utime.tv_usec + forks.ru_stime.tv_usec) * 1000;
}

int lp_outpost_rest_ms(struct lp_outpost *outpost) {
    uint64_t now = lp_monotonic(), used = cpu_used(), more = used - outpost->cpu_used;
    outpost->cpu_used = used;
    outpost->rested_at = LP_MAX(outpost->rested_at, now - more) + CPU_SHARE * more;
    return outpost->rested_at > now + BURST ? (int)((outpost->rested_at - now - BURST) / LP_MS) : 0;
}
