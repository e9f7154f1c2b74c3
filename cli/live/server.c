#include "cli/live/server.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/io/descriptors.h"
#include "cli/live/http.h"
#include "src/wire/stamp.h"

#define NICENESS 10
#define CPU_SHARE 4              /* it takes one part in this many of a CPU, whatever is asked */
#define BURST (500 * LP_MS)      /* of rest that it may owe */
#define FAREWELL (3 * LP_SECOND) /* for pages to read the last sheet */
#define WAKE_MS 50

struct server {
    const struct lp_web_site *site;
    struct lp_feed feed;
    struct lp_http *http;
    uint64_t cpu_used, rested_at; /* when its rest makes up for that */
};

/* Whoever reads the launcher's output must see its end, though we go on for a moment. */
static void keep_only(int one, int other) {
    int null = open("/dev/null", O_RDWR), last = LP_MAX(one, other);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) dup2(null, fd);
    for (int fd = STDERR_FILENO + 1; fd < last; fd++)
        if (fd != one && fd != other) close(fd);
    lp_close_from(last + 1);
}

/* Ctrl-C is for the program. We end when the launcher does. */
static void step_aside(const struct lp_web_site *site) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL); /* or the forks that make sheets could not be waited for */
    prctl(PR_SET_NAME, "luaprof-live", 0, 0, 0);
    keep_only(site->listener, site->channel);
}

static void lower_priority(void) {
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    (void)!nice(NICENESS);
}

/* Returns whether the launcher is still there. `wake` may be -1. */
static bool wait_for(struct server *server, int wake, int timeout_ms) {
    struct pollfd events[] = {{server->site->channel, POLLIN, 0}, {wake, POLLIN, 0}};
    char path[PATH_MAX];
    if (poll(events, LP_COUNT(events), timeout_ms) <= 0 || !events[0].revents) return true;
    int fd = lp_board_receive_file(server->site->channel, path);
    if (fd >= 0) lp_feed_follow(&server->feed, path, fd);
    return fd >= 0;
}

/* With that of the forks that made sheets. */
static uint64_t cpu_used(void) {
    struct rusage forks;
    getrusage(RUSAGE_CHILDREN, &forks);
    return lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) +
           (uint64_t)(forks.ru_utime.tv_sec + forks.ru_stime.tv_sec) * LP_SECOND +
           (uint64_t)(forks.ru_utime.tv_usec + forks.ru_stime.tv_usec) * 1000;
}

static int rest_due_ms(struct server *server) {
    uint64_t now = lp_clock_ns(CLOCK_MONOTONIC), used = cpu_used();
    uint64_t more = used - server->cpu_used;
    server->cpu_used = used;
    server->rested_at = LP_MAX(server->rested_at, now - more) + CPU_SHARE * more;
    return server->rested_at > now + BURST ? (int)((server->rested_at - now - BURST) / LP_MS) : 0;
}

/* Returns the milliseconds until there is more to do, or -1. */
static int work(struct server *server) {
    lp_http_run(server->http);
    int reading = lp_feed_keep_up(&server->feed), answering = lp_http_timeout_ms(server->http);
    return reading < 0 || answering < 0 ? LP_MAX(reading, answering) : LP_MIN(reading, answering);
}

/* Requests wait in the kernel until there is something to show. */
static void serve(struct server *server) {
    while (!lp_feed_time(&server->feed))
        if (!wait_for(server, -1, WAKE_MS)) return;
    for (;;) {
        int rest = rest_due_ms(server);
        int timeout = rest ? rest : work(server);
        if (!wait_for(server, rest ? -1 : lp_http_descriptor(server->http), timeout)) return;
    }
}

static void say_farewell(struct server *server) {
    server->feed.has_ended = true;
    lp_http_end(server->http);
    uint64_t end = lp_clock_ns(CLOCK_MONOTONIC) + FAREWELL;
    while (lp_http_is_awaited(server->http) && lp_clock_ns(CLOCK_MONOTONIC) < end) {
        poll(&(struct pollfd){lp_http_descriptor(server->http), POLLIN, 0}, 1, WAKE_MS);
        lp_http_run(server->http);
    }
}

void lp_serve(const struct lp_web_site *site) {
    struct server server = {site};
    char *problem = "";
    site->board->server = getpid();
    step_aside(site);
    lp_feed_init(&server.feed, site);
    server.http = lp_http_start(site, &server.feed, &problem);
    send(site->channel, problem, strlen(problem) + 1, MSG_NOSIGNAL);
    if (!server.http) _exit(1);
    lower_priority();
    serve(&server);
    say_farewell(&server);
    _exit(0);
}
