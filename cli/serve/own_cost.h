/* own_cost.h: the metrics that tell of luaprof itself. */
#ifndef LP_SERVE_OWN_COST_H
#define LP_SERVE_OWN_COST_H

#include <sys/types.h>

#include "cli/serve/follower.h"

void lp_write_own_cost(pid_t launcher, const struct lp_follower *follower, FILE *out);

#endif
