/* holders.h: names the thread that holds a lock. */
#ifndef LP_COLLECT_TRACKS_HOLDERS_H
#define LP_COLLECT_TRACKS_HOLDERS_H

#include "cli/collect/tracks/intake.h"

/* "held by worker 1234", or empty if `holder` is no thread's id. It is the id that the waiter sees,
 * in its own pid namespace. */
void lp_holder_name(const struct lp_intake *intake, const struct lp_track *waiter, uint64_t holder,
                    char out[LP_MAX_TARGET]);

#endif
