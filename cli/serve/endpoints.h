/* endpoints.h: the requests of --serve and their answers, as the manual lists them. No call waits.
 */
#ifndef LP_SERVE_ENDPOINTS_H
#define LP_SERVE_ENDPOINTS_H

#include "cli/serve/follower.h"
#include "cli/serve/post.h"

struct lp_endpoints;

/* Returns NULL, and sets `problem`, if it cannot. */
struct lp_endpoints *lp_endpoints_start(const struct lp_post *post, struct lp_follower *follower,
                                        char **problem);

/* Once the follower has a watch. If the recording `has_ended`, no profile waits for its time. Run
 * again when the descriptor is readable, or after the milliseconds that it returns. */
int lp_endpoints_run(struct lp_endpoints *endpoints, bool has_ended, int most_ms);
int lp_endpoints_descriptor(const struct lp_endpoints *endpoints);

/* Whether some request has yet to get its whole answer. */
bool lp_endpoints_are_busy(const struct lp_endpoints *endpoints);

#endif
