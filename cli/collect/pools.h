/* pools.h: the launcher's side of the shared memory. */
#ifndef LP_COLLECT_POOLS_H
#define LP_COLLECT_POOLS_H

#include <stdbool.h>
#include <sys/types.h>

#include "cli/collect/clock.h"

struct lp_shared_pool {
    struct lp_pool map;
    int id;       /* of a System V segment, or -1 */
    dev_t device; /* of a file */
    uint64_t inode, key;
    uint64_t adopted[LP_POOL_MAX_CHUNKS / 64]; /* the slots that have a track */
    uint64_t unseen;                           /* the header's count, as last read */
    bool is_released;
};

/* A segment that only this user can map, and that goes away with its last user. Both return NULL
 * and set errno on failure. */
struct lp_shared_pool *lp_pool_create(uint32_t count, const struct lp_timebase *timebase);

/* In an empty memfd that can be sealed. */
struct lp_shared_pool *lp_pool_in_file(int fd, uint32_t count, const struct lp_timebase *timebase);

/* Chunks count from 1. A number that is not the pool's is ignored. */
void lp_pool_free_chunk(struct lp_shared_pool *pool, uint32_t number);
void lp_pool_free_slot(struct lp_shared_pool *pool, struct lp_slot *slot);

bool lp_pool_is_in_use(const struct lp_shared_pool *pool);

/* From now on no slot or chunk is claimed. */
void lp_pool_close(struct lp_shared_pool *pool);

/* Closes it, and gives back its memory even if the writers keep it mapped. */
void lp_pool_destroy(struct lp_shared_pool *pool);

#endif
