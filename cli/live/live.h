/* live.h: the launcher's side of --live.
 *
 * An outpost serves the page. Each call but the first does nothing for NULL.
 */
#ifndef LP_LIVE_LIVE_H
#define LP_LIVE_LIVE_H

#include "cli/collect/loop.h"
#include "cli/io/output.h"
#include "cli/options/options.h"

struct lp_live;

/* Returns NULL without --live, and fails if the page cannot be served. It forks, so call it once,
 * before there is a collector or a target. It adds a chore to `loop`, whose finish ends the page
 * and frees the port. */
struct lp_live *lp_live_open(const struct lp_options *options, struct lp_tick_loop *loop);

/* Between lp_collector_begin and lp_tick_loop_run. Prints the page's address. Both arguments are
 * lent until the end. */
void lp_live_begin(struct lp_live *live, struct lp_collector *collector,
                   const struct lp_output *recording);

#endif
