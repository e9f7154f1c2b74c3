/* sleeps.h: says why a thread sleeps, where no record has told yet.
 *
 * A wrapped call that lasts is announced from the slot, since the merge cannot wait for its record
 * and it may never return. A sleep that no wrapper saw is named by its system call.
 */
#ifndef LP_COLLECT_PEEK_SLEEPS_H
#define LP_COLLECT_PEEK_SLEEPS_H

#include "cli/collect/peek/peek.h"

/* In each tick. */
void lp_sleeps_observe(struct lp_peek *peek, struct lp_track *track);

#endif
