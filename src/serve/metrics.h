/* metrics.h: the counters, gauges and histograms of a live model, summed over its processes. */
#ifndef LP_SERVE_METRICS_H
#define LP_SERVE_METRICS_H

#include "src/report/failures.h"
#include "src/report/heap_sizes.h"
#include "src/report/requests.h"
#include "src/report/stalls.h"
#include "src/serve/series.h"

struct lp_metrics {
    struct lp_observer observer;
    struct lp_stall_listener listener;
    struct lp_lens *lens;
    struct lp_stalls stalls;
    struct lp_requests requests;
    struct lp_failures failures;
    struct lp_heap_sizes heaps;
    uint64_t present; /* the model has had all events before it */
    uint64_t state_ns[LP_STATE_COUNT];
    uint64_t resumes, allocated, gc_ns, cycles;
    uint64_t ongoing_ns; /* the longest stall that was not over at the last look */
    uint64_t stall_counts[LP_FOUND_GC + 1], stall_ns[LP_FOUND_GC + 1];
    struct lp_histogram turns, pauses;
    struct lp_label_set tasks, stall_places;
};

void lp_metrics_init(struct lp_metrics *metrics, struct lp_model *model, struct lp_lens *lens,
                     uint64_t stall_threshold);

/* A few times a second. */
void lp_metrics_look(struct lp_metrics *metrics, uint64_t present);

/* Now and then: forgets what has ended, and gives the tasks under "(other)" a new chance. */
void lp_metrics_tidy(struct lp_metrics *metrics);

void lp_metrics_write(struct lp_metrics *metrics, FILE *out);
void lp_metrics_free(struct lp_metrics *metrics);

#endif
