/* latency.h: many lengths of time, kept as a histogram. */
#ifndef LP_REPORT_LATENCY_H
#define LP_REPORT_LATENCY_H

#include <stdint.h>

#include "src/base/alloc.h"
#include "src/base/map.h"

struct lp_bucket {
    uint64_t ns; /* the middle of its lengths */
    uint64_t count;
};

/* Start it zeroed. */
struct lp_latency {
    uint64_t count, total_ns, max_ns;
    uint64_t worst_end;                 /* when the longest ended */
    LP_ARRAY(struct lp_bucket) buckets; /* those in use, in no order */
    struct lp_map index;
};

void lp_latency_add(struct lp_latency *latency, uint64_t length, uint64_t end);
void lp_latency_merge(struct lp_latency *into, const struct lp_latency *from);

/* The length that `percent` of them do not pass, to within 0.2%. 0 if there are none. */
uint64_t lp_percentile(const struct lp_latency *latency, unsigned percent);

void lp_latency_free(struct lp_latency *latency);

#endif
