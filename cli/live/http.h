/* http.h: the server's requests and answers, as docs/reference/live.md lists them. No call waits.
 */
#ifndef LP_LIVE_HTTP_H
#define LP_LIVE_HTTP_H

#include "cli/live/feed.h"

struct lp_http;

/* Returns NULL, and sets `problem`, if it cannot. */
struct lp_http *lp_http_start(const struct lp_web_site *site, struct lp_feed *feed, char **problem);

/* Run again once the descriptor is readable or the timeout is over; -1 is none. */
void lp_http_run(struct lp_http *http);
int lp_http_descriptor(const struct lp_http *http);
int lp_http_timeout_ms(const struct lp_http *http);

/* Once the feed has ended: starts to answer those who wait for that. */
void lp_http_end(struct lp_http *http);

/* Whether any of them has yet to get the whole answer. */
bool lp_http_is_awaited(const struct lp_http *http);

#endif
