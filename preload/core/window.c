#include "preload/core/window.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "preload/core/bits.h"
#include "preload/core/sandbox.h"

#define BANK LP_POOL_MIN_CHUNKS /* one word of the pool's bits */
#define USUAL_BANKS (LP_POOL_USUAL_CHUNKS / BANK)
#define CHUNKS_A_THREAD 4 /* a cache, counters, and records that are being written and read */
#define MOST_SLOTS (LP_POOL_MAX_CHUNKS / CHUNKS_A_THREAD)
#define FEWEST_SLOTS 1024 /* other processes of the pool take some */
#define MOST_LEFTOVERS 256

static struct lp_pool pool; /* whose `chunks` are not to be used */
static struct lp_chunk *_Atomic banks[LP_POOL_MAX_CHUNKS / BANK];
static _Atomic uint16_t holders[LP_POOL_MAX_CHUNKS]; /* each chunk's slot, counting from 1 */
static _Atomic uint32_t reach;                       /* banks below it are mapped on demand */
static _Atomic bool was_frozen;

/* The slots that are mapped, and those up to the highest that this process has claimed. */
struct slot_counts {
    _Alignas(4) uint16_t mapped;
    uint16_t used;
};

static _Atomic struct slot_counts slots;

/* Memory that threads still held when the rest of a pool was unmapped. A thread may have been
 * preempted in a write there, so we unmap it only when the pool after the next is opened. */
static struct leftovers {
    _Atomic uint32_t count;
    struct range {
        char *begin, *end;
    } ranges[MOST_LEFTOVERS];
} leftovers[2];

static unsigned turn;

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static char *page_below(const void *address) {
    return (char *)((uintptr_t)address & -(uintptr_t)getpagesize());
}

static char *page_above(const void *address) {
    return page_below((const char *)address + getpagesize() - 1);
}

/* Only whole pages, since large ones are shared with a neighbour. */
static void unmap(const void *begin, const void *end) {
    char *first = page_above(begin), *last = page_below(end);
    if (first < last) munmap(first, (size_t)(last - first));
}

static void leave_over(void *begin, void *end) {
    uint32_t at = atomic_fetch_add(&leftovers[turn].count, 1);
    if (at < MOST_LEFTOVERS) leftovers[turn].ranges[at] = (struct range){begin, end};
}

static size_t offset_of_bank(uint32_t count, size_t bank) {
    return LP_POOL_HEADER_SIZE + count * sizeof(struct lp_slot) + bank * LP_BANK_SIZE;
}

static size_t banks_in(uint32_t count, size_t room) {
    return smaller(count / BANK, room / LP_BANK_SIZE);
}

/* With an old size of 0, mremap maps the same shared memory again. The copy would inherit a lock
 * from mlockall, and be filled at once. */
static void map_banks(size_t first, size_t end) {
    if (first >= end || was_frozen || lp_sandbox_has_filter()) return;
    munlock(pool.header, 1);
    char *copy = mremap(pool.header, 0, offset_of_bank(pool.count, end), MREMAP_MAYMOVE);
    if (copy == MAP_FAILED) return;
    unmap(copy, copy + offset_of_bank(pool.count, first));
    for (size_t bank = first; bank < end; bank++) {
        struct lp_chunk *none = NULL, *chunks = (void *)(copy + offset_of_bank(pool.count, bank));
        if (!atomic_compare_exchange_strong(&banks[bank], &none, chunks))
            unmap(chunks, chunks + BANK);
    }
}

static void drop_bank(size_t bank) {
    struct lp_chunk *chunks = atomic_exchange(&banks[bank], NULL);
    for (size_t at = 0, end; chunks && at < BANK; at = end) {
        bool is_held = holders[bank * BANK + at];
        for (end = at + 1; end < BANK && !holders[bank * BANK + end] == !is_held;) end++;
        if (is_held)
            leave_over(chunks + at, chunks + end);
        else
            unmap(chunks + at, chunks + end);
    }
}

static void set_reach(size_t room) {
    size_t count = banks_in(pool.count, room);
    reach = count < USUAL_BANKS ? 0 : (uint32_t)count;
}

/* Keeps the highest of the usual banks. Processes with more room claim from those last, so they are
 * the likeliest to have free chunks. */
void lp_window_drop_chunks(size_t room) {
    size_t most = banks_in(pool.count, room), kept = 0;
    if (lp_window_is_frozen()) return;
    set_reach(room);
    for (size_t bank = pool.count / BANK; bank--;) {
        if (!LP_LOAD(banks[bank])) continue;
        if (kept < most && (bank < most || bank < USUAL_BANKS))
            kept++;
        else
            drop_bank(bank);
    }
}

static void drop_slots(size_t wanted) {
    struct slot_counts old = slots, new;
    do {
        new = (struct slot_counts){(uint16_t)smaller(old.mapped, wanted), old.used};
        if (new.mapped < old.used) new.mapped = old.used;
    } while (!atomic_compare_exchange_weak(&slots, &old, new));
    char *end = page_above(pool.slots + old.mapped);
    unmap(pool.slots + new.mapped, end < (char *)pool.chunks ? end : (char *)pool.chunks);
}

/* Slots cannot move, so this works only while the program has mapped nothing after them. */
static void restore_slots(size_t wanted) {
    struct slot_counts old = slots;
    uint16_t mapped = old.mapped;
    char *start = (char *)pool.header;
    if (wanted <= mapped || was_frozen || lp_sandbox_has_filter()) return;
    size_t size = (size_t)((char *)(pool.slots + mapped) - start);
    if (mremap(start, size, (size_t)((char *)(pool.slots + wanted) - start), 0) == MAP_FAILED)
        return;
    while (old.mapped == mapped &&
           !atomic_compare_exchange_weak(&slots, &old,
                                         ((struct slot_counts){(uint16_t)wanted, old.used}))) {
    }
}

static size_t slots_for(size_t room) {
    size_t count = smaller(banks_in(pool.count, room) * BANK, MOST_SLOTS);
    return smaller(pool.count, count < FEWEST_SLOTS ? FEWEST_SLOTS : count);
}

void lp_window_narrow(size_t room) {
    if (lp_window_is_frozen()) return;
    lp_window_drop_chunks(room);
    drop_slots(slots_for(room));
}

void lp_window_widen(size_t room) {
    size_t missing = smaller(banks_in(pool.count, room), USUAL_BANKS);
    for (size_t bank = 0; bank < pool.count / BANK && missing; bank++)
        missing -= LP_LOAD(banks[bank]) != NULL;
    restore_slots(slots_for(room));
    map_banks(0, missing);
    set_reach(room);
}

void lp_window_unlock(void) {
    struct slot_counts counts = slots;
    if (lp_sandbox_has_filter()) return;
    munlock(pool.header, (size_t)((char *)(pool.slots + counts.mapped) - (char *)pool.header));
    for (size_t bank = 0; bank < pool.count / BANK; bank++)
        if (LP_LOAD(banks[bank])) munlock(LP_LOAD(banks[bank]), LP_BANK_SIZE);
}

void lp_window_close(void) {
    if (lp_window_is_frozen()) return;
    lp_window_drop_chunks(0);
    drop_slots(0);
}

void lp_window_freeze(void) {
    was_frozen = true;
}

bool lp_window_is_frozen(void) {
    return was_frozen || lp_sandbox_is_hushed();
}

static void retire_pool(void) {
    lp_window_close();
    struct slot_counts counts = slots;
    leave_over(pool.header, page_above(pool.slots + counts.mapped));
    struct leftovers *oldest = &leftovers[turn ^= 1];
    for (size_t i = smaller(atomic_exchange(&oldest->count, 0), MOST_LEFTOVERS); i--;)
        unmap(oldest->ranges[i].begin, oldest->ranges[i].end);
    for (size_t i = 0; i < pool.count; i++)
        if (holders[i]) holders[i] = 0;
}

size_t lp_window_room(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    return limit.rlim_cur / LP_POOL_LIMIT_SHARE;
}

size_t lp_window_first_size(uint32_t count, size_t room) {
    return offset_of_bank(count, smaller(banks_in(count, room), USUAL_BANKS));
}

void lp_window_open(struct lp_pool next, size_t mapped, size_t room) {
    was_frozen = false; /* whoever opens a pool has just mapped it */
    if (pool.header) retire_pool();
    pool = next;
    size_t count = smaller((mapped - offset_of_bank(pool.count, 0)) / LP_BANK_SIZE, USUAL_BANKS);
    unmap(pool.chunks + count * BANK, page_above((char *)pool.header + mapped));
    for (size_t bank = 0; bank < count; bank++) LP_STORE(banks[bank], pool.chunks + bank * BANK);
    slots = (struct slot_counts){(uint16_t)slots_for(room), 0};
    unmap(pool.slots + slots_for(room), pool.chunks);
    lp_window_drop_chunks(room);
}

/* Frees a slot or chunk that was unmapped just as we claimed it. The claim has not been counted
 * yet. */
static void take_back(_Atomic uint64_t *bits, uint32_t index) {
    atomic_fetch_and(&bits[index / 64], ~(UINT64_C(1) << index % 64));
}

struct lp_slot *lp_window_claim_slot(void) {
    struct slot_counts old = slots;
    uint32_t number = lp_claim_bit(pool.header->slots_taken, old.mapped);
    while (number > old.used && number <= old.mapped &&
           !atomic_compare_exchange_weak(&slots, &old,
                                         ((struct slot_counts){old.mapped, (uint16_t)number}))) {
    }
    if (number > old.mapped) take_back(pool.header->slots_taken, number - 1);
    if (!number || number > old.mapped) return NULL;
    atomic_fetch_add(&pool.header->slot_claims, 1);
    return &pool.slots[number - 1];
}

static uint16_t number_of(const struct lp_slot *slot) {
    return (uint16_t)(slot - pool.slots + 1);
}

/* We note the holder and then look at the bank, and drop_bank does the two in the other order. So
 * either we see that the bank is gone, or drop_bank sees that the chunk is held.
 *
 * A signal handler may fork at any point, and the child then maps the pool anew. We keep to the old
 * header, so that the child does not count its parent's claim again. */
static struct lp_chunk *claim_in(size_t bank, uint16_t holder, uint32_t *number) {
    struct lp_pool_header *header = pool.header;
    uint32_t within = lp_claim_bit(&header->chunks_taken[bank], BANK);
    if (!within) return NULL;
    uint32_t index = (uint32_t)bank * BANK + within - 1;
    holders[index] = holder;
    struct lp_chunk *chunks = banks[bank];
    atomic_signal_fence(memory_order_seq_cst);
    /* A signal handler has forked, and this is the child. The claim is its parent's. */
    if (header != pool.header) return NULL;
    if (!chunks) {
        take_back(header->chunks_taken, index);
        return NULL;
    }
    atomic_fetch_add(&header->chunk_claims, 1);
    *number = index + 1;
    return &chunks[within - 1];
}

static LP_NOINLINE void map_on_demand(size_t bank) {
    int saved = errno;
    map_banks(bank, bank + 1);
    errno = saved;
}

/* Each thread starts at a bank of its own, and maps only so many beyond that. So the pool fills
 * with the number of threads, and not with the backlog of a launcher that is stopped. */
struct lp_chunk *lp_window_claim_chunk(const struct lp_slot *slot, uint32_t *number) {
    size_t count = pool.count / BANK, bank = number_of(slot) * CHUNKS_A_THREAD / BANK % count;
    for (size_t step = 0; step < count; step++, bank = bank + 1 < count ? bank + 1 : 0) {
        if (!LP_LOAD(banks[bank]) && step < USUAL_BANKS && bank < LP_LOAD(reach))
            map_on_demand(bank);
        struct lp_chunk *chunk =
            LP_LOAD(banks[bank]) ? claim_in(bank, number_of(slot), number) : NULL;
        if (chunk) return chunk;
    }
    return NULL;
}

/* The launcher may have freed the chunk already, and another thread claimed it. So we clear the
 * holder only if it is still this thread. */
void lp_window_leave_chunk(const struct lp_slot *slot, uint32_t number) {
    uint16_t holder = number_of(slot);
    if (number) atomic_compare_exchange_strong(&holders[number - 1], &holder, 0);
}

void lp_window_keep_only(const struct lp_slot *slot) {
    for (size_t i = 0; i < pool.count; i++)
        if (holders[i] && holders[i] != number_of(slot)) holders[i] = 0;
}

void lp_window_blank_leftovers(void) {
    const struct leftovers *last = &leftovers[turn ^ 1];
    for (size_t i = smaller(last->count, MOST_LEFTOVERS); i--;) {
        char *begin = page_below(last->ranges[i].begin), *end = page_above(last->ranges[i].end);
        (void)mmap(begin, (size_t)(end - begin), PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    }
}
