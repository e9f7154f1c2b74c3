/* serve.h: the launcher's side of --serve. An outpost does the work. */
#ifndef LP_SERVE_SERVE_H
#define LP_SERVE_SERVE_H

#include "cli/collect/loop.h"
#include "cli/io/output.h"
#include "cli/options/options.h"

/* Does nothing without --serve, and fails if it cannot serve. It forks, so call it once, before
 * there is a collector or a target. It adds a chore to `loop`, whose finish frees the port. */
void lp_serve_open(const struct lp_options *options, struct lp_tick_loop *loop);

/* Before lp_tick_loop_run. Prints the address. The recording is lent until the end. */
void lp_serve_begin(const struct lp_output *recording);

#endif
