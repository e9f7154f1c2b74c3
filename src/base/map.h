/* map.h: a hash table from 64-bit keys to 32-bit values. Start it zeroed. A value of 0 is
 * absence, which suits the ids and handles that it holds: all count from 1. */
#ifndef LP_BASE_MAP_H
#define LP_BASE_MAP_H

#include <stddef.h>
#include <stdint.h>

struct lp_map_entry {
    uint64_t key;
    uint32_t value;
} __attribute__((packed, aligned(4)));

struct lp_map {
    struct lp_map_entry *entries;
    size_t count, capacity; /* a power of two, or 0 */
};

static inline size_t lp_map_home(const struct lp_map *map, uint64_t key) {
    return (size_t)((key ^ key >> 31) * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (map->capacity - 1);
}

/* The key's entry, or the free one where it belongs. */
static inline struct lp_map_entry *lp_map_find(const struct lp_map *map, uint64_t key) {
    size_t at = lp_map_home(map, key);
    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static inline uint32_t lp_map_get(const struct lp_map *map, uint64_t key) {
    return map->count ? lp_map_find(map, key)->value : 0;
}

void lp_map_put(struct lp_map *map, uint64_t key, uint32_t value);
void lp_map_remove(struct lp_map *map, uint64_t key);
void lp_map_free(struct lp_map *map);

/* Adds a text to a key. Two texts get one key only by a chance of one in 2^64. */
uint64_t lp_hash_text(uint64_t hash, const char *text);

static inline uint64_t lp_pair(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

#endif
