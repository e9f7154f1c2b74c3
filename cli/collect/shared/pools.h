/* pools.h: the launcher's side of the shared memory. */
#ifndef LP_COLLECT_SHARED_POOLS_H
#define LP_COLLECT_SHARED_POOLS_H

#include <stdbool.h>
#include <sys/types.h>

#include "cli/collect/queue/clock.h"

struct lp_shared_pool {
    struct lp_pool map;
    int id;       /* of a System V segment, or of a file that we hold open; else -1 */
    pid_t holder; /* we, in the second case */
    dev_t device; /* of a file */
    uint64_t inode, key;
    uint64_t adopted[LP_POOL_MAX_CHUNKS / 64]; /* the slots that have a track */
    uint64_t unseen;                           /* the header's count, as last read */
    /* What the header must agree with: */
    uint64_t being_read[LP_POOL_MAX_CHUNKS / 64]; /* the chunk that each stream stands in */
    uint64_t slow_call;
    uint32_t launcher, lines_sent, slots_freed, chunks_freed;
    bool is_released, is_damaged;
};

/* A segment that only this user can map, and that goes away with its last user. All three return
 * NULL and set errno on failure. */
struct lp_shared_pool *lp_pool_create(uint32_t count, const struct lp_timebase *timebase);

/* Where segments are refused: a memfd, which processes of this user open through /proc. */
struct lp_shared_pool *lp_pool_create_held(uint32_t count, const struct lp_timebase *timebase);

/* In an empty memfd that can be sealed. */
struct lp_shared_pool *lp_pool_in_file(int fd, uint32_t count, const struct lp_timebase *timebase);

/* Chunks count from 1. Returns false if the number is not the pool's, or is being read already. */
bool lp_pool_enter_chunk(struct lp_shared_pool *pool, uint32_t number);

/* A number that is not the pool's is ignored. */
void lp_pool_free_chunk(struct lp_shared_pool *pool, uint32_t number);
void lp_pool_free_slot(struct lp_shared_pool *pool, struct lp_slot *slot);

/* The chunks of the largest pool in a file that our own limits allow; 0 if they allow none. */
uint32_t lp_pool_largest_file(void);

/* The words of a bitmap that are worth a look at each tick: it is large, and seldom used far. */
size_t lp_pool_words_in_use(const _Atomic uint64_t *bits, int64_t claimed, uint32_t count);

bool lp_pool_is_in_use(const struct lp_shared_pool *pool);

/* From now on no slot or chunk is claimed. */
void lp_pool_close(struct lp_shared_pool *pool);

/* Closes it, and gives back its memory even if the writers keep it mapped. */
void lp_pool_destroy(struct lp_shared_pool *pool);

#endif
