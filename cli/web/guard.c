#include "cli/web/guard.h"

#include <stdbool.h>
#include <string.h>

#include "src/base/alloc.h"

#define SCHEME "http://"
#define BEARER "Bearer "

/* A site that points its own name at loopback gives itself away by the name, never by the port.
 * So any port will do, and a tunnel may use another. */
static bool is_loopback(const char *host) {
    static const char *const names[] = {"127.0.0.1", "localhost", "[::1]"};
    for (size_t i = 0; i < LP_COUNT(names); i++) {
        if (strncasecmp(host, names[i], strlen(names[i])) != 0) continue;
        const char *rest = host + strlen(names[i]);
        return !rest[0] || (rest[0] == ':' && !rest[1 + strspn(rest + 1, "0123456789")]);
    }
    return false;
}

/* Here the port counts: a page from another local server is a stranger. */
static bool is_origin_of(const char *origin, const char *host) {
    return strncmp(origin, SCHEME, strlen(SCHEME)) == 0 &&
           strcasecmp(origin + strlen(SCHEME), host) == 0;
}

/* It takes as long wherever they differ. */
static bool is_token(const char *given, const char *token) {
    volatile unsigned difference = 0;
    if (strlen(given) != strlen(token)) return false;
    for (size_t i = 0; token[i]; i++) difference |= (unsigned char)(given[i] ^ token[i]);
    return !difference;
}

const char *lp_guard_refusal(struct lp_credentials request, const char *token) {
    if (!request.host || !is_loopback(request.host))
        return "The Host must be 127.0.0.1 or localhost. From another machine, use an SSH tunnel.";
    if (request.origin && !is_origin_of(request.origin, request.host))
        return "The Origin must be the live page itself.";
    if (!request.token || !is_token(request.token, token))
        return "The token is missing or wrong. Open the whole address that luaprof printed; each "
               "run has a new one.";
    return NULL;
}

const char *lp_scraper_refusal(struct lp_credentials request, const char *token,
                               const char *address) {
    const char *given = request.authorization;
    if (!token)
        return !request.host || is_loopback(request.host) || strcmp(request.host, address) == 0
                   ? NULL
                   : "The Host must be 127.0.0.1 or localhost, unless luaprof is given a token.";
    if (given && strncasecmp(given, BEARER, strlen(BEARER)) == 0 &&
        is_token(given + strlen(BEARER), token))
        return NULL;
    return "The bearer token is missing or wrong.";
}
