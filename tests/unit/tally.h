/* tally.h: a model with an observer that adds up its spans, and fails the test if they do not
 * touch, or do not cover an entity's life. */
#ifndef LP_TESTS_TALLY_H
#define LP_TESTS_TALLY_H

#include "src/model/model.h"

struct totals {
    uint64_t state_ns[LP_STATE_COUNT];
    uint64_t lifetime_ns, resumes, longest_slice;
    uint64_t detail; /* each span's length times a hash of its stack and call, summed */
    uint64_t last_end;
    enum lp_fate fate;
    bool has_span, ended;
};

struct tally {
    struct lp_observer observer;
    struct lp_model model;
    LP_ARRAY(struct totals) threads, coroutines; /* by tid, and by number */
};

struct tally *tally_new(struct lp_window window);
void tally_expect_equal(struct tally *actual, struct tally *expected);
void tally_free(struct tally *tally);

#endif
