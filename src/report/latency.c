#include "src/report/latency.h"

#define PRECISION 8 /* a bucket holds lengths that agree in so many bits and one */

static uint64_t middle_of(uint64_t ns) {
    unsigned shift = ns >> (PRECISION + 1) ? 63 - PRECISION - (unsigned)__builtin_clzll(ns) : 0;
    return (ns >> shift << shift) + (UINT64_C(1) << shift) / 2;
}

static inline void add_to_bucket(struct lp_latency *latency, struct lp_bucket more) {
    uint32_t number = lp_map_get(&latency->index, more.ns);
    if (number) {
        latency->buckets.items[number - 1].count += more.count;
        return;
    }
    *LP_APPEND(latency->buckets) = more;
    lp_map_put(&latency->index, more.ns, (uint32_t)latency->buckets.count);
}

static void note_longest(struct lp_latency *latency, uint64_t length, uint64_t end) {
    if (length < latency->max_ns) return;
    latency->max_ns = length;
    latency->worst_end = end;
}

void lp_latency_add(struct lp_latency *latency, uint64_t length, uint64_t end) {
    add_to_bucket(latency, (struct lp_bucket){middle_of(length), 1});
    latency->count++;
    latency->total_ns += length;
    note_longest(latency, length, end);
}

void lp_latency_merge(struct lp_latency *into, const struct lp_latency *from) {
    LP_EACH (bucket, from->buckets) add_to_bucket(into, *bucket);
    into->count += from->count;
    into->total_ns += from->total_ns;
    note_longest(into, from->max_ns, from->worst_end);
}

/* The buckets are in no order, so it searches among lengths. */
uint64_t lp_percentile(const struct lp_latency *latency, unsigned percent) {
    uint64_t rank = (latency->count * percent + 99) / 100, low = 0, high = latency->max_ns;
    if (rank == latency->count) return latency->max_ns;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2, within = 0;
        LP_EACH (bucket, latency->buckets) within += bucket->ns <= middle ? bucket->count : 0;
        if (within >= rank)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void lp_latency_free(struct lp_latency *latency) {
    free(latency->buckets.items);
    lp_map_free(&latency->index);
    *latency = (struct lp_latency){0};
}
