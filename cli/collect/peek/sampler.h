/* sampler.h: takes CPU samples of each running thread.
 *
 * It reads Lua stacks at random moments. For a thread that the kernel captures, those readings only
 * supply callers; for any other they are the samples (cli/collect/queue/tip.h).
 */
#ifndef LP_COLLECT_PEEK_SAMPLER_H
#define LP_COLLECT_PEEK_SAMPLER_H

#include "cli/collect/peek/fairness.h"
#include "cli/collect/peek/tips.h"

struct lp_sampler {
    struct lp_peek *peek;
    unsigned rate;              /* a second; 0 for none */
    unsigned rounds_to_measure; /* after one that was slow */
    uint64_t next_sample, random;
    struct lp_own_delays delays;
    struct lp_tip_finder tips;
};

/* Before the first sample. */
void lp_sampler_begin(void);

/* Takes the samples that are due, and returns when the next are. */
uint64_t lp_sample_threads(struct lp_sampler *sampler);

void lp_sampler_take_capture(struct lp_sampler *sampler, struct lp_track *track,
                             const struct lp_capture *capture);

/* For a capture that was due at `time`, and was not taken because the thread was in the kernel. */
void lp_sampler_take_missed(struct lp_sampler *sampler, struct lp_track *track, uint64_t time);

void lp_sampler_free(struct lp_sampler *sampler);

#endif
