#include "src/base/map.h"

#include "src/base/alloc.h"
#include "src/wire/mix.h"

static void grow(struct lp_map *map) {
    struct lp_map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = lp_alloc(map->capacity * sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].value) *lp_map_find(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

void lp_map_put(struct lp_map *map, uint64_t key, uint32_t value) {
    if (map->count >= map->capacity / 2) grow(map);
    struct lp_map_entry *entry = lp_map_find(map, key);
    map->count += !entry->value;
    *entry = (struct lp_map_entry){key, value};
}

/* Later entries move back into the hole unless that would put them before their home. */
void lp_map_remove(struct lp_map *map, uint64_t key) {
    if (!lp_map_get(map, key)) return;
    size_t mask = map->capacity - 1, hole = (size_t)(lp_map_find(map, key) - map->entries);
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        if (((at - lp_map_home(map, map->entries[at].key)) & mask) < ((at - hole) & mask)) continue;
        map->entries[hole] = map->entries[at];
        hole = at;
    }
    map->entries[hole].value = 0;
    map->count--;
}

void lp_map_free(struct lp_map *map) {
    free(map->entries);
    *map = (struct lp_map){0};
}

uint64_t lp_hash_text(uint64_t hash, const char *text) {
    do hash = lp_mix(lp_mix(hash, 0), (uint8_t)*text);
    while (*text++);
    return hash;
}
