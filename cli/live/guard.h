/* guard.h: decides whether a request comes from the user's own page. */
#ifndef LP_LIVE_GUARD_H
#define LP_LIVE_GUARD_H

#define LP_TOKEN_LENGTH 32

/* Each is NULL if the request lacks it. */
struct lp_credentials {
    const char *host, *origin, *token;
};

/* Returns NULL, or a sentence that says why the request is refused. */
const char *lp_guard_refusal(struct lp_credentials request, const char *token);

#endif
