/* latency.h: many lengths of time, kept as a histogram. */
#ifndef LP_REPORT_LATENCY_H
#define LP_REPORT_LATENCY_H

#include <stdint.h>

#include "src/base/alloc.h"

/* Start it zeroed. */
struct lp_latency {
    uint64_t count, total_ns, max_ns;
    uint64_t worst_end; /* when the longest ended */
    LP_ARRAY(uint64_t) histogram;
};

void lp_latency_add(struct lp_latency *latency, uint64_t length, uint64_t end);

/* The length that `percent` of them do not pass, to within 0.2%. 0 if there are none. */
uint64_t lp_percentile(const struct lp_latency *latency, unsigned percent);

void lp_latency_free(struct lp_latency *latency);

#endif
