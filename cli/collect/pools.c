#include "cli/collect/pools.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/shm.h>

/* To block and come back takes two context switches, which take longer than this. */
#define SLOW_CALL_NS 2000

bool lp_pool_create(struct lp_shared_pool *pool, uint32_t count,
                    const struct lp_timebase *timebase) {
    int id = shmget(IPC_PRIVATE, lp_pool_size(count), IPC_CREAT | SHM_NORESERVE | 0600);
    if (id < 0) return false;
    void *memory = shmat(id, NULL, 0);
    int saved = errno;
    shmctl(id, IPC_RMID, NULL);
    errno = saved;
    if (memory == MAP_FAILED) return false;
    *pool = (struct lp_shared_pool){.map = lp_pool_at(memory, count), .id = id};
    if (getrandom(&pool->key, sizeof pool->key, GRND_NONBLOCK) != sizeof pool->key)
        pool->key = lp_clock_ns(CLOCK_REALTIME);
    struct lp_pool_header *header = pool->map.header;
    header->version = LP_WIRE_VERSION;
    header->clock = timebase->clock;
    header->key = pool->key;
    header->slow_call = (uint64_t)(SLOW_CALL_NS / timebase->rate);
    return true;
}

static uint64_t all_but(size_t index) {
    return ~(UINT64_C(1) << index % 64);
}

void lp_pool_free_chunk(struct lp_shared_pool *pool, uint32_t number) {
    uint32_t index = number - 1;
    if (index >= pool->map.count) return;
    pool->map.chunks[index].used = 0;
    pool->map.chunks[index].next = 0;
    atomic_fetch_and(&pool->map.header->chunks_taken[index / 64], all_but(index));
}

void lp_pool_free_slot(struct lp_shared_pool *pool, struct lp_slot *slot) {
    size_t index = (size_t)(slot - pool->map.slots);
    lp_pool_free_chunk(pool, slot->cache_chunk);
    memset(slot, 0, sizeof *slot);
    pool->adopted[index / 64] &= all_but(index);
    atomic_fetch_and(&pool->map.header->slots_taken[index / 64], all_but(index));
}

void lp_pool_destroy(struct lp_shared_pool *pool) {
    struct shmid_ds segment;
    pool->map.header->stop = 1;
    if (shmctl(pool->id, IPC_STAT, &segment) == 0 && segment.shm_nattch > 1)
        madvise(pool->map.chunks, pool->map.count * sizeof *pool->map.chunks, MADV_REMOVE);
    shmdt(pool->map.header);
}
