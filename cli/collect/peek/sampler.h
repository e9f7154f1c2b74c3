/* sampler.h: takes CPU samples, by reading the Lua stack of each running thread. */
#ifndef LP_COLLECT_PEEK_SAMPLER_H
#define LP_COLLECT_PEEK_SAMPLER_H

#include "cli/collect/peek/peek.h"

struct lp_sampler {
    struct lp_peek *peek;
    unsigned rate;              /* a second; 0 for none */
    unsigned rounds_to_measure; /* after one that was slow */
    uint64_t next_sample, random;
};

/* Before the first sample. */
void lp_sampler_begin(void);

/* Takes the samples that are due, and returns when the next are. */
uint64_t lp_sample_threads(struct lp_sampler *sampler);

#endif
