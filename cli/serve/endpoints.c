#include "cli/serve/endpoints.h"

#include <string.h>
#include <sys/socket.h>

#include "cli/serve/own_cost.h"
#include "cli/web/mhd.h"
#include "src/wire/stamp.h"

#define MOST_CLIENTS 64
#define MOST_GATHERINGS 16 /* profiles of so many seconds, at once */
#define MOST_SECONDS 600
#define USUAL_SECONDS 30
#define CLIENT_MEMORY ((size_t)16 << 10) /* which a request's head must fit */
#define PATIENCE (20 * LP_SECOND)        /* for a whole request to come, or an answer to go */
#define PPROF "/debug/pprof/"

/* A connection, and the one request that it has open. */
struct client {
    struct MHD_Connection *connection;
    uint64_t deadline; /* monotonic; 0 once it is being closed */
    bool is_asking, is_suspended;
    struct lp_gathering *gathering; /* NULL unless it waits for one */
    uint64_t restarts;              /* the follower's, when that began */
};

struct lp_endpoints {
    const struct lp_post *post;
    struct lp_follower *follower;
    struct MHD_Daemon *daemon;
    LP_ARRAY(struct client *) clients;
};

/* Answers */

struct body {
    FILE *out;
    struct lp_reply reply;
};

static FILE *open_body(struct body *body, const char *type) {
    body->reply = (struct lp_reply){MHD_HTTP_OK, type};
    return body->out = lp_must(open_memstream(&body->reply.body, &body->reply.size));
}

static struct lp_reply close_body(struct body *body) {
    fclose(body->out);
    return body->reply;
}

static struct lp_reply get_index(void) {
    struct body body;
    FILE *out = open_body(&body, LP_HTML);
    fputs("<!doctype html><title>luaprof</title><h1>luaprof</h1><ul>\n"
          "<li><a href=\"/metrics\">metrics</a>: figures for Prometheus\n",
          out);
    for (const struct lp_served *each = lp_served; each->name; each++)
        fprintf(out, "<li><a href=\"" PPROF "%s\">%s</a>: %s\n", each->name, each->name,
                each->purpose);
    fputs("</ul><p>Open a profile with <code>go tool pprof -top URL</code>.\n", out);
    return close_body(&body);
}

static struct lp_reply get_metrics(const struct lp_endpoints *endpoints) {
    struct body body;
    FILE *out = open_body(&body, "text/plain; version=0.0.4; charset=utf-8");
    lp_metrics_write(&endpoints->follower->watch->metrics, out);
    lp_write_own_cost(endpoints->post->launcher, endpoints->follower, out);
    return close_body(&body);
}

static const char *argument(const struct client *client, const char *name) {
    return lp_mhd.lookup_connection_value(client->connection, MHD_GET_ARGUMENT_KIND, name);
}

static bool is_set(const struct client *client, const char *name) {
    const char *value = argument(client, name);
    return value && strcmp(value, "0") != 0;
}

static struct lp_reply profile_of(const struct lp_endpoints *endpoints, const struct client *client,
                                  const struct lp_served *served) {
    struct body body;
    lp_profiles_write(&endpoints->follower->watch->profiles, served, client->gathering,
                      is_set(client, "native") ? LP_NATIVE_FRAMES : LP_LUA_FRAMES,
                      open_body(&body, "application/octet-stream"));
    return close_body(&body);
}

/* A new watch has none of the old one's. */
static bool has_gathering(const struct lp_endpoints *endpoints, const struct client *client) {
    return client->gathering && client->restarts == endpoints->follower->restarts;
}

static void drop_gathering(const struct lp_endpoints *endpoints, struct client *client) {
    if (has_gathering(endpoints, client))
        lp_profiles_drop(&endpoints->follower->watch->profiles, client->gathering);
    client->gathering = NULL;
}

/* A reply without a body means that the client is to wait. */
static struct lp_reply begin_gathering(const struct lp_endpoints *endpoints, struct client *client,
                                       const struct lp_served *served, const char *text) {
    _Static_assert(MOST_SECONDS == 600 && MOST_GATHERINGS == 16, "as the sentences say");
    unsigned long seconds = text ? strtoul(text, NULL, 10) : USUAL_SECONDS;
    size_t open = 0;
    LP_EACH (other, endpoints->clients) open += (*other)->gathering != NULL;
    if ((text && text[strspn(text, "0123456789")]) || !seconds || seconds > MOST_SECONDS)
        return lp_refusal(MHD_HTTP_BAD_REQUEST, "seconds must be a whole number from 1 to 600.");
    if (served->kind == LP_SERVE_COROUTINES)
        return lp_refusal(MHD_HTTP_BAD_REQUEST,
                          "This profile is of one moment, and takes no seconds.");
    if (open >= MOST_GATHERINGS)
        return lp_refusal(MHD_HTTP_TOO_MANY_REQUESTS, "At most 16 profiles are gathered at once.");
    client->restarts = endpoints->follower->restarts;
    client->gathering = lp_profiles_gather(&endpoints->follower->watch->profiles, served->kind,
                                           seconds * LP_SECOND);
    return (struct lp_reply){0};
}

static struct lp_reply get_profile(const struct lp_endpoints *endpoints, struct client *client,
                                   const struct lp_served *served) {
    const char *seconds = argument(client, "seconds");
    const char *lack = lp_served_lack(served, &endpoints->follower->watch->model.run);
    if (has_gathering(endpoints, client)) return profile_of(endpoints, client, served);
    if (client->gathering)
        return lp_refusal(MHD_HTTP_SERVICE_UNAVAILABLE,
                          "The server fell behind the recording, and has lost this profile.");
    if (lack) return lp_refusal(MHD_HTTP_NOT_FOUND, lack);
    if (is_set(client, "debug"))
        return lp_refusal(MHD_HTTP_BAD_REQUEST,
                          "Profiles are not served as text; use go tool pprof, or luaprof dump.");
    return seconds || served->kind == LP_SERVE_CPU
               ? begin_gathering(endpoints, client, served, seconds)
               : profile_of(endpoints, client, served);
}

static struct lp_reply get(const struct lp_endpoints *endpoints, struct client *client,
                           const char *path) {
    if (strcmp(path, "/metrics") == 0) return get_metrics(endpoints);
    if (!strcmp(path, "/") || !strcmp(path, PPROF) || !strcmp(path, "/debug/pprof"))
        return get_index();
    for (const struct lp_served *each = lp_served; each->name; each++)
        if (!strncmp(path, PPROF, strlen(PPROF)) && !strcmp(path + strlen(PPROF), each->name))
            return get_profile(endpoints, client, each);
    return lp_refusal(MHD_HTTP_NOT_FOUND, "There is no such page; /debug/pprof/ lists them all.");
}

/* Requests */

static struct client *client_of(const struct lp_endpoints *endpoints,
                                const struct MHD_Connection *connection) {
    LP_EACH (client, endpoints->clients)
        if ((*client)->connection == connection) return *client;
    return NULL;
}

static bool has_body(struct MHD_Connection *connection) {
    const char *size =
        lp_mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");
    return (size && size[strspn(size, "0")]) ||
           lp_mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Transfer-Encoding");
}

/* Called with the head alone, so no body is ever read. */
static enum MHD_Result admit(const struct lp_post *post, struct MHD_Connection *connection,
                             const char *method) {
    const char *reason =
        lp_scraper_refusal(lp_credentials_of(connection), post->token, post->outpost->address);
    if (reason)
        return lp_respond(
            connection,
            lp_refusal(post->token ? MHD_HTTP_UNAUTHORIZED : MHD_HTTP_FORBIDDEN, reason));
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return lp_respond(connection,
                          lp_refusal(MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET is served."));
    if (has_body(connection))
        return lp_respond(connection, lp_refusal(413, "A request may have no body."));
    return MHD_YES;
}

static enum MHD_Result on_request(void *owner, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **context) {
    const struct lp_endpoints *endpoints = owner;
    struct client *client = client_of(endpoints, connection);
    (void)version, (void)data, (void)context;
    *size = 0;
    if (!client || lp_monotonic() > client->deadline) return MHD_NO;
    if (!client->is_asking) {
        client->is_asking = true;
        return admit(endpoints->post, connection, method);
    }
    struct lp_reply reply = get(endpoints, client, path);
    if (reply.body) {
        drop_gathering(endpoints, client);
        client->deadline = lp_monotonic() + PATIENCE;
        return lp_respond(connection, reply);
    }
    client->is_suspended = true;
    lp_mhd.suspend_connection(connection);
    return MHD_YES;
}

static void on_completed(void *owner, struct MHD_Connection *connection, void **context,
                         enum MHD_RequestTerminationCode code) {
    struct client *client = client_of(owner, connection);
    (void)context, (void)code;
    if (!client) return;
    drop_gathering(owner, client);
    *client = (struct client){connection, lp_monotonic() + PATIENCE};
}

/* Connections */

/* The client that has asked nothing for longest makes room, so idle ones lock nobody out. */
static enum MHD_Result on_accept(void *owner, const struct sockaddr *address, socklen_t size) {
    const struct lp_endpoints *endpoints = owner;
    struct client *idlest = NULL;
    size_t staying = 0;
    (void)address, (void)size;
    LP_EACH (each, endpoints->clients) {
        if (!(*each)->deadline) continue;
        staying++;
        if (!(*each)->is_asking && (!idlest || (*each)->deadline < idlest->deadline))
            idlest = *each;
    }
    if (staying < MOST_CLIENTS) return MHD_YES;
    if (!idlest) return MHD_NO;
    idlest->deadline = 0;
    shutdown(lp_descriptor_of(idlest->connection), SHUT_RDWR);
    return MHD_YES;
}

static void on_connection(void *owner, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode code) {
    struct lp_endpoints *endpoints = owner;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        struct client *client = *context = *LP_APPEND(endpoints->clients) =
            lp_alloc(sizeof *client);
        *client = (struct client){connection, lp_monotonic() + PATIENCE};
        return;
    }
    drop_gathering(endpoints, *context);
    LP_EACH (client, endpoints->clients)
        if (*client == *context) *client = endpoints->clients.items[--endpoints->clients.count];
    free(*context);
}

struct lp_endpoints *lp_endpoints_start(const struct lp_post *post, struct lp_follower *follower,
                                        char **problem) {
    if ((*problem = lp_mhd_load())) return NULL;
    struct lp_endpoints *endpoints = lp_alloc(sizeof *endpoints);
    *endpoints = (struct lp_endpoints){post, follower};
    endpoints->daemon = lp_mhd.start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, on_accept, endpoints, on_request, endpoints,
        MHD_OPTION_LISTEN_SOCKET, post->outpost->listener, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        CLIENT_MEMORY, MHD_OPTION_NOTIFY_COMPLETED, on_completed, endpoints,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, endpoints, MHD_OPTION_END);
    if (endpoints->daemon) return endpoints;
    *problem = lp_copy("libmicrohttpd cannot start");
    free(endpoints);
    return NULL;
}

/* The library's own timeout would let a client stay for ever by sending a byte now and then. */
static void tend(const struct lp_endpoints *endpoints, struct client *client, bool has_ended) {
    if (!client->is_suspended) {
        if (lp_monotonic() > client->deadline)
            shutdown(lp_descriptor_of(client->connection), SHUT_RDWR);
        return;
    }
    bool has_left = lp_has_hung_up(client->connection);
    if (!has_left && !has_ended && has_gathering(endpoints, client) &&
        client->gathering->window.end > endpoints->follower->recording.length)
        return;
    client->is_suspended = false;
    client->deadline = has_left ? 0 : lp_monotonic() + PATIENCE;
    lp_mhd.resume_connection(client->connection);
}

int lp_endpoints_run(struct lp_endpoints *endpoints, bool has_ended, int most_ms) {
    MHD_UNSIGNED_LONG_LONG timeout;
    LP_EACH (client, endpoints->clients) tend(endpoints, *client, has_ended);
    lp_mhd.run(endpoints->daemon);
    if (lp_mhd.get_timeout(endpoints->daemon, &timeout) != MHD_YES) return most_ms;
    return (int)LP_MIN(timeout, (unsigned)most_ms);
}

int lp_endpoints_descriptor(const struct lp_endpoints *endpoints) {
    return lp_mhd.get_daemon_info(endpoints->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

bool lp_endpoints_are_busy(const struct lp_endpoints *endpoints) {
    LP_EACH (client, endpoints->clients)
        if ((*client)->is_asking) return true;
    return false;
}
