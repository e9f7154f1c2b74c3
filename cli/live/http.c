#include "cli/live/http.h"

#include <poll.h>
#include <string.h>

#include "cli/live/mhd.h"
#include "src/wire/pool.h"

#define MOST_CONNECTIONS 64u
#define IDLE_SECONDS 15u

#define HTML "text/html; charset=utf-8"
#define TEXT "text/plain; charset=utf-8"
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

struct answer {
    unsigned status;
    const char *type;
    char *body; /* to be freed; NULL to answer when the recording ends */
};

static struct answer refusal(unsigned status, const char *sentence) {
    return (struct answer){status, TEXT, lp_format("%s\n", sentence)};
}

static struct answer sheet_between(struct lp_feed *feed, const char *before, const char *after) {
    char *problem = NULL;
    const char *sheet = lp_feed_sheet(feed, &problem);
    if (sheet) return (struct answer){MHD_HTTP_OK, HTML, lp_format("%s%s%s", before, sheet, after)};
    char *text = lp_format("The recording cannot be read: %s.\n", problem);
    free(problem);
    return (struct answer){MHD_HTTP_INTERNAL_SERVER_ERROR, TEXT, text};
}

static struct answer get_page(struct lp_feed *feed, const struct request *request) {
    (void)request;
    return sheet_between(feed, lp_live_page_head, lp_live_page_tail);
}

static struct answer get_sheet(struct lp_feed *feed, const struct request *request) {
    (void)request;
    return sheet_between(feed, "", "");
}

static struct answer get_state(struct lp_feed *feed, const struct request *request) {
    (void)request;
    return (struct answer){MHD_HTTP_OK, JSON, lp_feed_state(feed)};
}

static struct answer get_log(struct lp_feed *feed, const struct request *request) {
    (void)request;
    return (struct answer){MHD_HTTP_OK, JSON, lp_feed_log(feed)};
}

/* A page asks at its start, since the port is closed by the time that there is an answer. */
static struct answer get_end(struct lp_feed *feed, const struct request *request) {
    (void)request;
    if (!feed->has_ended) return (struct answer){0};
    char *state = lp_feed_state(feed);
    char *script = lp_format("<script type=\"" JSON "\" class=\"state\">%s</script>\n", state);
    struct answer answer = sheet_between(feed, script, "");
    free(script);
    free(state);
    return answer;
}

static struct answer post_line(struct lp_feed *feed, const struct request *request) {
    _Static_assert(LP_CONSOLE_LINE == 256 && LP_CONSOLE_LINES == 8, "as the sentences say");
    switch (lp_feed_send_line(feed, request->body, request->length)) {
    case LP_LINE_LONG: return refusal(413, "A line may have at most 255 bytes.");
    case LP_LINE_BROKEN: return refusal(MHD_HTTP_BAD_REQUEST, "A line may hold no newline or NUL.");
    case LP_LINE_NO_ROOM:
        return refusal(MHD_HTTP_TOO_MANY_REQUESTS,
                       "The program is not taking lines, and at most 7 can wait for it.");
    case LP_LINE_LATE: return refusal(MHD_HTTP_GONE, "The recording has ended.");
    default: return get_state(feed, request);
    }
}

static const struct route {
    const char *method, *path;
    struct answer (*answer)(struct lp_feed *, const struct request *);
} routes[] = {{"GET", "/", get_page},       {"GET", "/sheet", get_sheet},
              {"GET", "/state", get_state}, {"GET", "/log", get_log},
              {"GET", "/end", get_end},     {"POST", "/console", post_line}};

static enum MHD_Result respond(struct MHD_Connection *connection, struct answer answer) {
    const char *const headers[][2] = {
        {"Content-Type", answer.type},
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
         "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
         "frame-ancestors 'none'"},
        {"Cache-Control", "no-store"},
        {"Referrer-Policy", "no-referrer"},
        {"X-Content-Type-Options", "nosniff"},
        {"Cross-Origin-Resource-Policy", "same-origin"}};
    struct MHD_Response *response = lp_must(lp_mhd.create_response_from_buffer(
        strlen(answer.body), answer.body, MHD_RESPMEM_MUST_FREE));
    for (size_t i = 0; i < LP_COUNT(headers); i++)
        lp_mhd.add_response_header(response, headers[i][0], headers[i][1]);
    enum MHD_Result result = lp_mhd.queue_response(connection, answer.status, response);
    lp_mhd.destroy_response(response);
    return result;
}

/* Called with the headers alone, so a stranger's body is never read. */
static enum MHD_Result admit(struct lp_http *http, struct MHD_Connection *connection,
                             const char *method, const char *path, void **context) {
    struct lp_credentials credentials = {
        lp_mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Host"),
        lp_mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Origin"),
        lp_mhd.lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token")};
    const char *reason = lp_guard_refusal(credentials, http->site->token);
    if (reason) return respond(connection, refusal(MHD_HTTP_FORBIDDEN, reason));
    for (const struct route *route = routes; route < routes + LP_COUNT(routes); route++) {
        if (strcmp(method, route->method) != 0 || strcmp(path, route->path) != 0) continue;
        struct request *request = *context = *LP_APPEND(http->requests) = lp_alloc(sizeof *request);
        *request = (struct request){connection, route, .awaits_end = route->answer == get_end};
        return MHD_YES;
    }
    return respond(connection, refusal(MHD_HTTP_NOT_FOUND, "There is no such request."));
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
    struct answer answer = request->route->answer(http->feed, request);
    if (answer.body) return respond(connection, answer);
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
        MHD_OPTION_LISTEN_SOCKET, site->listener, MHD_OPTION_CONNECTION_LIMIT, MOST_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_NOTIFY_COMPLETED, on_completed,
        http, MHD_OPTION_END);
    if (http->daemon) return http;
    *problem = lp_copy("libmicrohttpd cannot start");
    free(http);
    return NULL;
}

static void resume(struct request *request) {
    request->is_suspended = false;
    lp_mhd.resume_connection(request->connection);
}

static bool has_hung_up(struct MHD_Connection *connection) {
    int fd = lp_mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    return poll(&(struct pollfd){fd, POLLRDHUP, 0}, 1, 0) == 1;
}

/* The library does not watch a suspended connection, so each reload of a page would leave one. */
void lp_http_run(struct lp_http *http) {
    LP_EACH (request, http->requests)
        if ((*request)->is_suspended && has_hung_up((*request)->connection)) {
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
