/* guard.h: decides whether a request may be answered. Each function returns NULL, or a sentence
 * that says why not. */
#ifndef LP_WEB_GUARD_H
#define LP_WEB_GUARD_H

/* Each is NULL if the request lacks it. */
struct lp_credentials {
    const char *host, *origin;
    const char *token; /* as a page gives it */
    const char *authorization;
};

/* For the user's own page. */
const char *lp_guard_refusal(struct lp_credentials request, const char *token);

/* For a scraper. Without a token, the request must be meant for `address`, which is on loopback. */
const char *lp_scraper_refusal(struct lp_credentials request, const char *token,
                               const char *address);

#endif
