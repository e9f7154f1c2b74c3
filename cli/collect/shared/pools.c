#include "cli/collect/shared/pools.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/process/procfs.h"
#include "src/base/alloc.h"

/* To block and come back takes two context switches, which take longer than this. */
#define SLOW_CALL_NS 2000

#define STRICT_OVERCOMMIT '2'

/* When we die, the kernel walks this list and closes each pool. It finds a pool's word at a fixed
 * distance from its entry, so the entry has a private page just below the pool. */
#define ENTRY_SIZE ((size_t)65536)
static struct robust_list_head open_pools = {
    {&open_pools.list}, ENTRY_SIZE + offsetof(struct lp_pool_header, launcher), NULL};

static struct robust_list *entry_of(void *pool_memory) {
    return (struct robust_list *)((char *)pool_memory - ENTRY_SIZE);
}

/* More than the usual size is worth having only while it costs nothing until it is used. */
static bool is_affordable(uint32_t count) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    char policy[8] = "";
    if (count <= LP_POOL_USUAL_CHUNKS) return true;
    getrlimit(RLIMIT_AS, &limit);
    lp_read_file(policy, sizeof policy, "/proc/sys/vm/overcommit_memory");
    return policy[0] != STRICT_OVERCOMMIT &&
           lp_pool_size(count) <= limit.rlim_cur / LP_POOL_LIMIT_SHARE;
}

/* Returns where the pool is to be mapped, or NULL. */
static void *reserve(uint32_t count) {
    char *range = mmap(NULL, ENTRY_SIZE + lp_pool_size(count), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (range == MAP_FAILED) return NULL;
    if (mprotect(range, ENTRY_SIZE, PROT_READ | PROT_WRITE) == 0) return range + ENTRY_SIZE;
    munmap(range, ENTRY_SIZE + lp_pool_size(count));
    return NULL;
}

static void unmap(void *place, uint32_t count) {
    int saved = errno;
    if (place) munmap(entry_of(place), ENTRY_SIZE + lp_pool_size(count));
    errno = saved;
}

static struct lp_shared_pool *open_pool(void *memory, uint32_t count, int id,
                                        const struct lp_timebase *timebase) {
    struct lp_shared_pool *pool = lp_alloc(sizeof *pool);
    *pool = (struct lp_shared_pool){.map = lp_pool_at(memory, count), .id = id};
    if (getrandom(&pool->key, sizeof pool->key, GRND_NONBLOCK) != sizeof pool->key)
        pool->key = lp_clock_ns(CLOCK_REALTIME);
    entry_of(memory)->next = open_pools.list.next;
    open_pools.list.next = entry_of(memory);
    syscall(SYS_set_robust_list, &open_pools, sizeof open_pools);
    struct lp_pool_header *header = pool->map.header;
    header->version = LP_WIRE_VERSION;
    header->clock = timebase->clock;
    lp_timebase_publish(timebase, &header->beacon);
    header->key = pool->key;
    header->slow_call = pool->slow_call = (uint64_t)(SLOW_CALL_NS / timebase->rate);
    header->launcher = pool->launcher = (uint32_t)getpid();
    return pool;
}

struct lp_shared_pool *lp_pool_create(uint32_t count, const struct lp_timebase *timebase) {
    errno = ENOMEM;
    void *place = is_affordable(count) ? reserve(count) : NULL;
    int id =
        place ? shmget(IPC_PRIVATE, lp_pool_size(count), IPC_CREAT | SHM_NORESERVE | 0600) : -1;
    bool mapped = id >= 0 && shmat(id, place, SHM_REMAP) == place;
    int saved = errno;
    if (id >= 0) shmctl(id, IPC_RMID, NULL);
    errno = saved;
    if (mapped) return open_pool(place, count, id, timebase);
    unmap(place, count);
    return NULL;
}

/* The seals keep the target from shrinking the file under us. */
struct lp_shared_pool *lp_pool_in_file(int fd, uint32_t count, const struct lp_timebase *timebase) {
    struct stat info;
    size_t size = lp_pool_size(count);
    void *place = reserve(count);
    if (!place || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0 ||
        ftruncate(fd, (off_t)size) != 0 || fstat(fd, &info) != 0 ||
        mmap(place, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != place) {
        unmap(place, count);
        return NULL;
    }
    fchmod(fd, 0600);
    struct lp_shared_pool *pool = open_pool(place, count, -1, timebase);
    pool->device = info.st_dev;
    pool->inode = info.st_ino;
    return pool;
}

uint32_t lp_pool_largest_file(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    uint32_t count = LP_POOL_MAX_CHUNKS;
    getrlimit(RLIMIT_FSIZE, &limit);
    while (count >= LP_POOL_MIN_CHUNKS &&
           (lp_pool_size(count) > limit.rlim_cur || !is_affordable(count)))
        count /= 2;
    return count < LP_POOL_MIN_CHUNKS ? 0 : count;
}

struct lp_shared_pool *lp_pool_create_held(uint32_t count, const struct lp_timebase *timebase) {
    if (!lp_has_proc() || count > lp_pool_largest_file()) {
        errno = lp_has_proc() ? EFBIG : ENOENT;
        return NULL;
    }
    int fd = memfd_create(LP_POOL_FILE, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct lp_shared_pool *pool = fd < 0 ? NULL : lp_pool_in_file(fd, count, timebase);
    if (!pool) {
        if (fd >= 0) close(fd);
        return NULL;
    }
    pool->id = fd;
    pool->holder = getpid();
    return pool;
}

static uint64_t all_but(size_t index) {
    return ~(UINT64_C(1) << index % 64);
}

bool lp_pool_enter_chunk(struct lp_shared_pool *pool, uint32_t number) {
    uint32_t index = number - 1;
    if (index >= pool->map.count || pool->being_read[index / 64] & ~all_but(index)) return false;
    pool->being_read[index / 64] |= ~all_but(index);
    return true;
}

void lp_pool_free_chunk(struct lp_shared_pool *pool, uint32_t number) {
    uint32_t index = number - 1;
    if (index >= pool->map.count) return;
    pool->being_read[index / 64] &= all_but(index);
    pool->chunks_freed++;
    pool->map.chunks[index].used = 0;
    pool->map.chunks[index].next = 0;
    atomic_fetch_and(&pool->map.header->chunks_taken[index / 64], all_but(index));
}

void lp_pool_free_slot(struct lp_shared_pool *pool, struct lp_slot *slot) {
    size_t index = (size_t)(slot - pool->map.slots);
    lp_pool_free_chunk(pool, slot->cache_chunk);
    lp_pool_free_chunk(pool, slot->count_chunk);
    memset(slot, 0, sizeof *slot);
    pool->slots_freed++;
    pool->adopted[index / 64] &= all_but(index);
    atomic_fetch_and(&pool->map.header->slots_taken[index / 64], all_but(index));
}

size_t lp_pool_words_in_use(const _Atomic uint64_t *bits, int64_t claimed, uint32_t count) {
    size_t word = 0;
    for (uint64_t value; word < count / 64; word++) {
        if ((value = bits[word]))
            claimed -= __builtin_popcountll(value);
        else if (claimed <= 0 && word >= LP_POOL_USUAL_CHUNKS / 64)
            break;
    }
    return word;
}

bool lp_pool_is_in_use(const struct lp_shared_pool *pool) {
    for (size_t word = 0; word < pool->map.count / 64; word++)
        if (pool->adopted[word] || (!pool->is_damaged && pool->map.header->slots_taken[word]))
            return true;
    return false;
}

void lp_pool_close(struct lp_shared_pool *pool) {
    pool->map.header->launcher = pool->launcher = 0;
}

void lp_pool_destroy(struct lp_shared_pool *pool) {
    struct shmid_ds segment;
    struct robust_list *before = &open_pools.list, *entry = entry_of(pool->map.header);
    lp_pool_close(pool);
    while (before->next != entry) before = before->next;
    before->next = entry->next;
    if (pool->inode || (shmctl(pool->id, IPC_STAT, &segment) == 0 && segment.shm_nattch > 1))
        madvise(pool->map.header, lp_pool_size(pool->map.count), MADV_REMOVE);
    unmap(pool->map.header, pool->map.count);
    if (pool->holder) close(pool->id);
    free(pool);
}
