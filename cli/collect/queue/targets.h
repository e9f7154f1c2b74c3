/* targets.h: the texts of the files, pipes and peers that threads have named, each kept while a
 * thread's cache or a queued wait refers to it. Number 0 is the empty text. */
#ifndef LP_COLLECT_QUEUE_TARGETS_H
#define LP_COLLECT_QUEUE_TARGETS_H

#include <stdint.h>

#include "src/base/alloc.h"

struct lp_kept_target {
    char *text;
    uint64_t references;
};

/* Start it zeroed. */
struct lp_targets {
    LP_ARRAY(struct lp_kept_target) all;
    LP_ARRAY(uint32_t) unused;
};

/* The new text has one reference. */
uint32_t lp_target_add(struct lp_targets *targets, const char *text);

static inline uint32_t lp_target_keep(struct lp_targets *targets, uint32_t number) {
    if (number) targets->all.items[number].references++;
    return number;
}

void lp_target_release(struct lp_targets *targets, uint32_t number);

static inline const char *lp_target_text(const struct lp_targets *targets, uint32_t number) {
    return number ? targets->all.items[number].text : "";
}

void lp_targets_free(struct lp_targets *targets);

#endif
