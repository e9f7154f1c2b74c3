/* makeup.h: what a stretch of a thread's time was made of, and how that is told as parts. */
#ifndef LP_REPORT_MAKEUP_H
#define LP_REPORT_MAKEUP_H

#include "src/report/findings.h"
#include "src/report/sites.h"

struct lp_weighted_sample {
    uint64_t cpu_ns;
    uint32_t stack;
    bool estimated;
};

struct lp_weighted_samples {
    struct lp_weighted_sample *items;
    size_t count, capacity;
};

/* The waits at one site. */
struct lp_site_waits {
    uint32_t site;
    struct lp_tally tally;
    uint64_t worst_end;
    char *target; /* of the longest; may be NULL */
    bool delays_others;
};

/* Start it zeroed. It stays bounded: samples and pauses are joined, and waits at rare sites. */
struct lp_makeup {
    struct lp_weighted_samples samples, pauses;
    LP_ARRAY(struct lp_site_waits) waits;
    uint64_t asleep_ns;
};

static inline bool lp_makeup_is_empty(const struct lp_makeup *makeup) {
    return !(makeup->samples.count | makeup->pauses.count | makeup->waits.count);
}

void lp_makeup_add_sample(struct lp_makeup *makeup, struct lp_weighted_sample sample);
void lp_makeup_add_pause(struct lp_makeup *makeup, struct lp_weighted_sample pause);

/* Copies the target. */
void lp_makeup_add_waits(struct lp_makeup *makeup, const struct lp_site_waits *waits);

void lp_makeup_clear(struct lp_makeup *makeup);
void lp_makeup_free(struct lp_makeup *makeup);

struct lp_makeup_context {
    struct lp_lens *lens;
    struct lp_sites *sites;
    uint64_t cpu_ns;   /* which the samples stand for */
    uint32_t fallback; /* the stack of CPU time without samples, and of a wait without its own */
};

/* The largest first. The collector's time is one part, and other CPU time is split by the user's
 * function that leads each sample. What is too small for a part of its own is joined, under the
 * callers that it has in common. */
struct lp_parts lp_makeup_parts(const struct lp_makeup *makeup, struct lp_makeup_context context);

/* A key for the functions of `stack` that most samples share. */
uint64_t lp_makeup_culprits(const struct lp_makeup *makeup, struct lp_lens *lens, uint32_t stack);

/* The same for the stack of the collector's part. Who sets a pause off is mostly chance, so it is 0
 * unless that code asked for the collection, or is a finalizer. */
uint64_t lp_pause_culprit(struct lp_lens *lens, uint32_t stack);

#endif
