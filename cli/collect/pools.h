/* pools.h: the launcher's side of the shared memory. */
#ifndef LP_COLLECT_POOLS_H
#define LP_COLLECT_POOLS_H

#include <stdbool.h>

#include "cli/collect/clock.h"

struct lp_shared_pool {
    struct lp_pool map;
    int id;
    uint64_t key;
    uint64_t adopted[LP_POOL_MAX_CHUNKS / 64]; /* the slots that have a track */
    uint64_t unseen;                           /* the header's count, as last read */
};

/* A segment that only this user can map, and that goes away with its last user. Sets errno. */
bool lp_pool_create(struct lp_shared_pool *pool, uint32_t count,
                    const struct lp_timebase *timebase);

/* Chunks count from 1. A number that is not the pool's is ignored. */
void lp_pool_free_chunk(struct lp_shared_pool *pool, uint32_t number);
void lp_pool_free_slot(struct lp_shared_pool *pool, struct lp_slot *slot);

/* Stops the writers, and gives back the chunks' memory even if they keep the pool mapped. */
void lp_pool_destroy(struct lp_shared_pool *pool);

#endif
