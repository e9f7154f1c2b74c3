/* stretch.h: the samples of one stretch of computing, and the stack that is to blame for it. */
#ifndef LP_REPORT_STRETCH_H
#define LP_REPORT_STRETCH_H

#include "src/model/model.h"
#include "src/report/frames.h"

struct lp_timed_sample {
    uint64_t time;
    struct lp_sample sample;
};

/* An LP_ARRAY that stays bounded: when it is full, neighbours are joined. */
struct lp_stretch {
    struct lp_timed_sample *items;
    size_t count, capacity;
};

void lp_stretch_add(struct lp_stretch *stretch, uint64_t time, const struct lp_sample *sample);

struct lp_blame {
    uint32_t stack; /* 0 without samples */
    bool estimated;
    uint64_t culprits; /* a key for the functions of `stack` that most samples share */
};

/* Of the samples from `begin` on, the heaviest stack of the function that leads most of them. */
struct lp_blame lp_stretch_blame(const struct lp_stretch *stretch, struct lp_lens *lens,
                                 uint64_t begin);

#endif
