#include "src/report/latency.h"

#define PRECISION 8 /* a bucket holds lengths that agree in so many bits and one */

static size_t bucket_of(uint64_t ns) {
    unsigned shift = ns >> (PRECISION + 1) ? 63 - PRECISION - (unsigned)__builtin_clzll(ns) : 0;
    return ((size_t)shift << PRECISION) + (ns >> shift);
}

static uint64_t middle_of(size_t bucket) {
    size_t shift = bucket >> (PRECISION + 1) ? (bucket >> PRECISION) - 1 : 0;
    return ((bucket - (shift << PRECISION)) << shift) + (UINT64_C(1) << shift) / 2;
}

void lp_latency_add(struct lp_latency *latency, uint64_t length, uint64_t end) {
    ++*LP_AT(latency->histogram, bucket_of(length));
    latency->count++;
    latency->total_ns += length;
    if (length < latency->max_ns) return;
    latency->max_ns = length;
    latency->worst_end = end;
}

uint64_t lp_percentile(const struct lp_latency *latency, unsigned percent) {
    uint64_t rank = (latency->count * percent + 99) / 100, seen = 0;
    if (rank == latency->count) return latency->max_ns;
    size_t bucket = 0;
    while ((seen += latency->histogram.items[bucket]) < rank) bucket++;
    uint64_t middle = middle_of(bucket);
    return LP_MIN(middle, latency->max_ns);
}

void lp_latency_free(struct lp_latency *latency) {
    free(latency->histogram.items);
    *latency = (struct lp_latency){0};
}
