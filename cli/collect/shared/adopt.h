/* adopt.h: gives each newly claimed slot a track and a process image.
 *
 * Ids in a slot are only claims. The launcher looks into a process only once /proc has shown it
 * to be a descendant, or one that it attached to. Otherwise a worker could have a root launcher
 * read any process for it.
 */
#ifndef LP_COLLECT_SHARED_ADOPT_H
#define LP_COLLECT_SHARED_ADOPT_H

#include "cli/collect/shared/shared.h"

/* It audits the pools too, and drops those that are released and unused. */
void lp_adopt_slots(struct lp_shared *shared);

/* Whether the thread may have claimed a slot since then, and so have events that are not known. */
bool lp_awaits_adoption(const struct lp_shared *shared, pid_t tid);

#endif
