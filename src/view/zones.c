#include "src/view/zones.h"

#include "src/view/crowd.h"

#define FIRST_GRAIN UINT64_C(1000) /* nanoseconds */

struct lp_zone_entry {
    uint32_t row, path, depth;
    bool in_crowd;
    uint64_t begin, end, wall_ns, cpu_ns;
    uint64_t longest, longest_begin;
    uint64_t endings[LP_ZONE_ENDINGS];
};

static bool can_join(const struct lp_view_zones *zones, const struct lp_zone_entry *kept,
                     const struct lp_zone_entry *entry) {
    uint64_t origin = zones->window.begin, grain = zones->grain;
    if (entry->in_crowd)
        grain = LP_MAX(grain, (zones->window.end - origin) / LP_CROWD_SLOTS + 1);
    else if (kept->longest >= grain || entry->longest >= grain)
        return false;
    return (kept->end - origin) / grain == (entry->end - origin) / grain;
}

static void join(struct lp_zone_entry *kept, const struct lp_zone_entry *entry) {
    kept->begin = LP_MIN(kept->begin, entry->begin);
    kept->end = LP_MAX(kept->end, entry->end);
    kept->wall_ns += entry->wall_ns;
    kept->cpu_ns += entry->cpu_ns;
    for (size_t i = 0; i < LP_ZONE_ENDINGS; i++) kept->endings[i] += entry->endings[i];
    if (entry->longest < kept->longest) return;
    kept->longest = entry->longest;
    kept->longest_begin = entry->longest_begin;
}

static void put(struct lp_view_zones *zones, struct lp_zone_entry entry) {
    if (zones->is_full && !lp_map_get(&zones->latest, lp_pair(entry.row, entry.path)))
        entry.row = 0;
    uint64_t key = lp_pair(entry.row, entry.path);
    uint32_t latest = lp_map_get(&zones->latest, key);
    if (latest && can_join(zones, &zones->list.items[latest - 1], &entry)) {
        join(&zones->list.items[latest - 1], &entry);
        return;
    }
    *LP_APPEND(zones->list) = entry;
    lp_map_put(&zones->latest, key, (uint32_t)zones->list.count);
}

/* The entries are put again, into the array that they are read from. */
static void coarsen(struct lp_view_zones *zones) {
    size_t count = zones->list.count;
    zones->grain = zones->grain ? 2 * zones->grain : FIRST_GRAIN;
    zones->list.count = 0;
    lp_map_free(&zones->latest);
    for (size_t i = 0; i < count; i++) put(zones, zones->list.items[i]);
}

void lp_view_zones_add(struct lp_view_zones *zones, uint32_t row, bool in_crowd,
                       const struct lp_zone_span *span) {
    uint64_t length = span->end - span->begin;
    struct lp_zone_entry entry = {row,    span->path,   0,      in_crowd,   span->begin, span->end,
                                  length, span->cpu_ns, length, span->begin};
    entry.endings[span->ending] = 1;
    put(zones, entry);
    if (zones->list.count <= zones->room) return;
    while (!zones->is_full && zones->list.count > zones->room * 3 / 4) {
        zones->is_full = zones->grain > zones->window.end - zones->window.begin;
        if (!zones->is_full) coarsen(zones);
    }
}

static uint64_t lane_of(const struct lp_zone_entry *entry) {
    return lp_pair(entry->row, entry->depth);
}

static int by_lane(const void *left, const void *right) {
    const struct lp_zone_entry *a = left, *b = right;
    if (lane_of(a) != lane_of(b)) return LP_DESCENDING(lane_of(b), lane_of(a));
    return LP_DESCENDING(b->begin, a->begin);
}

static void write_entry(const struct lp_zone_entry *entry, uint64_t last_begin,
                        struct lp_bytes *bytes) {
    uint64_t mask = 0, count = 0;
    for (size_t i = 0; i < LP_ZONE_ENDINGS; i++) {
        mask |= (uint64_t)(entry->endings[i] > 0) << i;
        count += entry->endings[i];
    }
    LP_PUT_NUMBERS(bytes, entry->path, entry->begin - last_begin, entry->end - entry->begin,
                   entry->cpu_ns, mask);
    for (size_t i = 0; i < LP_ZONE_ENDINGS; i++)
        if (entry->endings[i]) lp_put_number(bytes, entry->endings[i]);
    if (count > 1)
        LP_PUT_NUMBERS(bytes, entry->wall_ns, entry->longest, entry->longest_begin - entry->begin);
}

void lp_view_zones_finish(struct lp_view_zones *zones, const struct lp_names *names,
                          struct lp_bytes *bytes) {
    const struct lp_zone_entry *all = zones->list.items;
    LP_EACH (entry, zones->list) entry->depth = lp_frame_of(names, entry->path)->depth;
    LP_SORT(zones->list, by_lane);
    for (size_t first = 0, limit = 0; first < zones->list.count; first = limit) {
        while (limit < zones->list.count && lane_of(&all[limit]) == lane_of(&all[first])) limit++;
        LP_PUT_NUMBERS(bytes, all[first].row, all[first].depth, limit - first);
        for (size_t i = first; i < limit; i++)
            write_entry(&all[i], i > first ? all[i - 1].begin : 0, bytes);
    }
    free(zones->list.items);
    lp_map_free(&zones->latest);
}
