/* damage.h: notices that a program has written over a pool, and gives that pool up.
 *
 * All that the library writes is self-consistent, so one impossible value shows that others, which
 * look possible, may be wrong too. Nothing of the pool is read after it. The writers are told to
 * stop, and their threads' time is unknown from then on. stream.c and counts.c check the chunks.
 */
#ifndef LP_COLLECT_SHARED_DAMAGE_H
#define LP_COLLECT_SHARED_DAMAGE_H

#include "cli/collect/shared/shared.h"

void lp_pool_condemn(struct lp_shared *shared, struct lp_shared_pool *pool);
void lp_audit_pool(struct lp_shared *shared, struct lp_shared_pool *pool);
bool lp_is_slot_sound(const struct lp_stream *stream);

/* Whether a count of lost events can have risen from `known` to `stated`. */
bool lp_is_possible_loss(const struct lp_intake *intake, uint64_t known, uint64_t stated);

#endif
