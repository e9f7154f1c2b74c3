/* zones.h: decides which zones an end or an error closes. The model holds those that are open.
 *
 * Where the library cannot see an error, a zone comes with its Lua stack, and is taken to have
 * failed once a later stack shows that the pcall around its beginning is over.
 */
#ifndef LP_COLLECT_MERGE_ZONES_H
#define LP_COLLECT_MERGE_ZONES_H

#include "cli/collect/merge/state.h"

lp_item_taker lp_take_zone, lp_take_zone_end, lp_take_caught;

/* Before a yield or a sample is recorded, whose stack may show that an error has ended zones. */
lp_item_taker lp_zones_see;

/* The thread's program has been replaced, or has ended. */
lp_item_taker lp_zones_abandon;

#endif
