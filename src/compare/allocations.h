/* allocations.h: finds the functions that allocate more, or less, in one version than in another.
 *
 * Runs of one program may all sample the same blocks, and so agree though all are off. So a
 * figure's noise is taken from its samples, as if there had been one run, as well as from the runs'
 * spread.
 */
#ifndef LP_COMPARE_ALLOCATIONS_H
#define LP_COMPARE_ALLOCATIONS_H

#include "src/compare/side.h"

/* A function's bytes are its own and those of the library code that it calls. */
struct lp_allocation_change {
    uint32_t function;
    double bytes[2], samples[2]; /* of the mean run, in the base and in the new version */
};

/* The most added bytes first. Each is beyond noise, and beyond the threshold. */
struct lp_allocation_changes {
    struct lp_allocation_change *items; /* for the caller to free */
    size_t count, capacity;
    bool is_known; /* all allocations were sampled, in every run */
};

/* Both sides have as many runs, in terms of the lens's names. `threshold` is in percent. */
struct lp_allocation_changes lp_compare_allocations(const struct lp_side sides[2],
                                                    struct lp_lens *lens, double threshold);

#endif
