/* stream.h: reads the records in a thread's chunks. The target may change them at any moment, so
 * each is copied before it is looked at, and every number in it is checked. */
#ifndef LP_COLLECT_SHARED_STREAM_H
#define LP_COLLECT_SHARED_STREAM_H

#include "cli/collect/shared/shared.h"

void lp_stream_open(struct lp_shared *shared, struct lp_track *track, struct lp_shared_pool *pool,
                    struct lp_slot *slot, uint32_t seal);

/* The rest do nothing for a track without a slot. */
void lp_stream_drain(struct lp_track *track);

/* In each tick: drains it if it may hold something new, and reads its counters when they are due.
 */
void lp_stream_take_in(struct lp_track *track);

/* Takes its slot from a track whose pool is damaged. Not within a drain. */
void lp_stream_shun_damage(struct lp_track *track);

/* Reads what is left, and frees the slot. */
void lp_stream_close(struct lp_track *track);

/* Whether the thread has written a record since the last drain, or entered or left a call. */
bool lp_stream_has_news(const struct lp_track *track);

#endif
