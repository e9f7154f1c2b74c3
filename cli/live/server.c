#include "cli/live/server.h"

#include <poll.h>
#include <unistd.h>

#include "cli/live/http.h"
#include "src/wire/stamp.h"

#define FAREWELL (3 * LP_SECOND) /* for pages to read the last sheet */
#define WAKE_MS 50

struct server {
    struct lp_web_site *site;
    struct lp_feed feed;
    struct lp_http *http;
};

/* Returns whether the launcher is still there. `wake` may be -1. */
static bool wait_for(struct server *server, int wake, int timeout_ms) {
    struct lp_outpost_news news;
    lp_outpost_wait(&server->site->outpost, wake, timeout_ms, &news);
    if (news.fd >= 0) lp_feed_follow(&server->feed, news.path, news.fd);
    return !news.has_ended;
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
        int rest = lp_outpost_rest_ms(&server->site->outpost);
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

void lp_serve_page(struct lp_web_site *site) {
    struct server server = {site};
    char *problem = NULL;
    lp_feed_init(&server.feed, site);
    server.http = lp_http_start(site, &server.feed, &problem);
    lp_outpost_report(&site->outpost, problem);
    serve(&server);
    say_farewell(&server);
    _exit(0);
}
