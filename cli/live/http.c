#include "cli/live/http.h"

#include <string.h>

#include "cli/web/mhd.h"
#include "src/wire/pool.h"

#define MOST_CONNECTIONS 64u
#define IDLE_SECONDS 15u

#define JSON "application/json"

/* The page before and after its data. The build makes them from viewer/. */
extern const char lp_live_page_head[], lp_live_page_tail[];

struct request {
    struct MHD_Connection *connection;
    const struct route *route; /* NULL once the client has gone */
    bool awaits_end, is_suspended;
    size_t length; /* of the whole body */
    char body[LP_CONSOLE_LINE];
};

struct lp_http {
    const struct lp_web_site *site;
    struct lp_feed *feed;
    struct MHD_Daemon *daemon;
    LP_ARRAY(struct request *) requests; /* that have passed the guard */
};

static struct lp_reply sheet_between(struct lp_feed *feed, const char *before, const char *after) {
    char *problem = NULL;
    const char *sheet = lp_feed_sheet(feed, &problem);
    if (sheet)
        return (struct lp_reply){MHD_HTTP_OK, LP_HTML, lp_format("%s%s%s", before, sheet, after)};
    char *text = lp_format("The recording cannot be read: %s.\n", problem);
    free(problem);
    return (struct lp_reply){MHD_HTTP_INTERNAL_SERVER_ERROR, LP_PLAIN_TEXT, text};
}

static struct lp_reply get_page(struct lp_feed *feed, const struct request *request) {
    (void)request;
    return sheet_between(feed, lp_live_page_head, lp_live_page_tail);
}

static struct lp_reply get_sheet(struct lp_feed *feed, const struct request *request) {
    (void)request;
    return sheet_between(feed, "", "");
}

static struct lp_reply get_state(struct lp_feed *feed, const struct request *request) {
    (void)request;
    return (struct lp_reply){MHD_HTTP_OK, JSON, lp_feed_state(feed)};
}

static struct lp_reply get_log(struct lp_feed *feed, const struct request *request) {
    (void)request;
    return (struct lp_reply){MHD_HTTP_OK, JSON, lp_feed_log(feed)};
}

/* A page asks at its start, since the port is closed by the time that there is an answer. Until
 * then the reply has no body. */
static struct lp_reply get_end(struct lp_feed *feed, const struct request *request) {
    (void)request;
    if (!feed->has_ended) return (struct lp_reply){0};
    char *state = lp_feed_state(feed);
    char *script = lp_format("<script type=\"" JSON "\" class=\"state\">%s</script>\n", state);
    struct lp_reply answer = sheet_between(feed, script, "");
    free(script);
    free(state);
    return answer;
}

static struct lp_reply post_line(struct lp_feed *feed, const struct request *request) {
    _Static_assert(LP_CONSOLE_LINE == 256 && LP_CONSOLE_LINES == 8, "as the sentences say");
    switch (lp_feed_send_line(feed, request->body, request->length)) {
    case LP_LINE_LONG: return lp_refusal(413, "A line may have at most 255 bytes.");
    case LP_LINE_BROKEN:
        return lp_refusal(MHD_HTTP_BAD_REQUEST, "A line may hold no newline or NUL.");
    case LP_LINE_NO_ROOM:
        return lp_refusal(MHD_HTTP_TOO_MANY_REQUESTS,
                          "The program is not taking lines, and at most 7 can wait for it.");
    case LP_LINE_LATE: return lp_refusal(MHD_HTTP_GONE, "The recording has ended.");
    default: return get_state(feed, request);
    }
}

static const struct route {
    const char *method, *path;
    struct lp_reply (*answer)(struct lp_feed *, const struct request *);
} routes[] = {{"GET", "/", get_page},       {"GET", "/sheet", get_sheet},
              {"GET", "/state", get_state}, {"GET", "/log", get_log},
              {"GET", "/end", get_end},     {"POST", "/console", post_line}};

/* Called with the headers alone, so a stranger's body is never read. */
static enum MHD_Result admit(struct lp_http *http, struct MHD_Connection *connection,
                             const char *method, const char *path, void **context) {
    const char *reason = lp_guard_refusal(lp_credentials_of(connection), http->site->token);
    if (reason) return lp_respond(connection, lp_refusal(MHD_HTTP_FORBIDDEN, reason));
    for (const struct route *route = routes; route < routes + LP_COUNT(routes); route++) {
        if (strcmp(method, route->method) != 0 || strcmp(path, route->path) != 0) continue;
        struct request *request = *context = *LP_APPEND(http->requests) = lp_alloc(sizeof *request);
        *request = (struct request){connection, route, .awaits_end = route->answer == get_end};
        return MHD_YES;
    }
    return lp_respond(connection, lp_refusal(MHD_HTTP_NOT_FOUND, "There is no such request."));
}

static enum MHD_Result on_request(void *owner, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **context) {
    struct lp_http *http = owner;
    struct request *request = *context;
    (void)version;
    if (!request) return admit(http, connection, method, path, context);
    if (!request->route) return MHD_NO;
    if (*size) {
        if (request->length + *size < sizeof request->body)
            memcpy(request->body + request->length, data, *size);
        request->length += *size;
        *size = 0;
        return MHD_YES;
    }
    struct lp_reply answer = request->route->answer(http->feed, request);
    if (answer.body) return lp_respond(connection, answer);
    request->is_suspended = true;
    lp_mhd.suspend_connection(connection);
    return MHD_YES;
}

static void on_completed(void *owner, struct MHD_Connection *connection, void **context,
                         enum MHD_RequestTerminationCode code) {
    struct lp_http *http = owner;
    (void)connection, (void)code;
    LP_EACH (request, http->requests)
        if (*request == *context) *request = http->requests.items[--http->requests.count];
    free(*context);
    *context = NULL;
}

struct lp_http *lp_http_start(const struct lp_web_site *site, struct lp_feed *feed,
                              char **problem) {
    char *missing = lp_mhd_load();
    if (missing) {
        *problem = missing;
        return NULL;
    }
    struct lp_http *http = lp_alloc(sizeof *http);
    *http = (struct lp_http){site, feed};
    http->daemon = lp_mhd.start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, http,
        MHD_OPTION_LISTEN_SOCKET, site->outpost.listener, MHD_OPTION_CONNECTION_LIMIT,
        MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_NOTIFY_COMPLETED,
        on_completed, http, MHD_OPTION_END);
    if (http->daemon) return http;
    *problem = lp_copy("libmicrohttpd cannot start");
    free(http);
    return NULL;
}

static void resume(struct request *request) {
    request->is_suspended = false;
    lp_mhd.resume_connection(request->connection);
}

/* Each reload of a page would else leave a suspended connection. */
void lp_http_run(struct lp_http *http) {
    LP_EACH (request, http->requests)
        if ((*request)->is_suspended && lp_has_hung_up((*request)->connection)) {
            (*request)->route = NULL;
            resume(*request);
        }
    lp_mhd.run(http->daemon);
}

int lp_http_descriptor(const struct lp_http *http) {
    return lp_mhd.get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

int lp_http_timeout_ms(const struct lp_http *http) {
    MHD_UNSIGNED_LONG_LONG timeout;
    if (lp_mhd.get_timeout(http->daemon, &timeout) == MHD_YES) return (int)timeout;
    return http->requests.count ? (int)IDLE_SECONDS * 1000 : -1;
}

void lp_http_end(struct lp_http *http) {
    lp_http_run(http);
    LP_EACH (request, http->requests)
        if ((*request)->is_suspended) resume(*request);
    lp_http_run(http);
}

bool lp_http_is_awaited(const struct lp_http *http) {
    LP_EACH (request, http->requests)
        if ((*request)->awaits_end) return true;
    return false;
}
