#include "preload/memory/followed.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "preload/core/sandbox.h"

/* A block goes into the first table that has room in its bucket. Each is eight times the last, and
 * is mapped when it is first needed, so a small heap costs little and nothing is ever moved. */
#define TABLES 4
#define FIRST_TABLE_BITS 9
#define BUCKET 8

typedef _Atomic uint64_t place;

_Atomic uint8_t lp_followed_filter[LP_FILTER_SIZE];

static _Alignas(64) place first_table[BUCKET << FIRST_TABLE_BITS];
static place *_Atomic tables[TABLES] = {first_table};
static _Atomic bool is_used;

static unsigned bits_of(unsigned table) {
    return FIRST_TABLE_BITS + 3 * table;
}

static size_t size_of(unsigned table) {
    return sizeof(place) * BUCKET << bits_of(table);
}

static place *bucket_of(place *places, unsigned table, uint64_t block) {
    return places + BUCKET * (block * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits_of(table)));
}

/* A count that has reached its limit stays there. */
static void count(uint64_t block, int change) {
    _Atomic uint8_t *counter = &lp_followed_filter[block >> LP_FILTER_SHIFT & (LP_FILTER_SIZE - 1)];
    uint8_t known = LP_LOAD(*counter);
    while (known != UINT8_MAX && !atomic_compare_exchange_weak(counter, &known, known + change))
        continue;
}

static place *map_table(unsigned table) {
    place *known = LP_LOAD(tables[table]);
    if (known || lp_sandbox_has_filter()) return known;
    long memory = lp_bare_syscall(SYS_mmap, 0, (long)size_of(table), PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS);
    if (memory <= 0) return NULL;
    if (atomic_compare_exchange_strong(&tables[table], &known, (place *)memory))
        return (place *)memory;
    lp_bare_syscall(SYS_munmap, memory, (long)size_of(table), 0, 0);
    return known;
}

bool lp_followed_add(uint64_t block) {
    lp_followed_remove(block);
    if (!LP_LOAD(is_used)) is_used = true;
    place *places;
    for (unsigned table = 0; table < TABLES && (places = map_table(table)); table++) {
        place *bucket = bucket_of(places, table, block);
        for (unsigned i = 0; i < BUCKET; i++) {
            uint64_t none = 0;
            if (LP_LOAD(bucket[i]) || !atomic_compare_exchange_strong(&bucket[i], &none, block))
                continue;
            count(block, 1);
            return true;
        }
    }
    return false;
}

bool lp_followed_remove(uint64_t block) {
    if (!LP_LOAD(lp_followed_filter[block >> LP_FILTER_SHIFT & (LP_FILTER_SIZE - 1)])) return false;
    place *places;
    for (unsigned table = 0; table < TABLES && (places = LP_LOAD(tables[table])); table++) {
        place *bucket = bucket_of(places, table, block);
        for (unsigned i = 0; i < BUCKET; i++) {
            if (LP_LOAD(bucket[i]) != block) continue;
            LP_STORE(bucket[i], 0);
            count(block, -1);
            return true;
        }
    }
    return false;
}

void lp_followed_clear(void) {
    if (!atomic_exchange(&is_used, false)) return;
    memset((void *)lp_followed_filter, 0, sizeof lp_followed_filter);
    for (unsigned table = 0; table < TABLES && tables[table]; table++)
        memset((void *)tables[table], 0, size_of(table));
}
