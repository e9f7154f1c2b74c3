#include "src/compare/allocations.h"

#include <math.h>

#define DEVIATIONS 4     /* functions are many, and each has its chance to be off */
#define LEAST_SHARE 0.01 /* of all that the larger side allocates */

/* One function on one side. But for the first, each is a mean of the runs. */
struct sums {
    double in_run, bytes, squares, samples;
    double variance; /* of the sampling */
};

struct sums_by_function {
    struct sums *items;
    size_t count, capacity;
    double bytes;
};

static struct sums_by_function add_up(const struct lp_side *side, struct lp_lens *lens) {
    struct sums_by_function all = {0};
    double runs = (double)side->trials.count;
    LP_EACH (trial, side->trials) {
        LP_EACH (each, trial->allocations) {
            struct sums *sums =
                LP_AT(all, lp_frame_of(lens->names, lp_lead_frame(lens, each->stack))->function);
            sums->in_run += (double)each->allocated.bytes;
            sums->samples += (double)each->allocated.samples / runs;
            sums->variance +=
                (double)each->allocated.sampled_bytes * (double)trial->memory_rate / runs;
        }
        LP_EACH (sums, all) {
            all.bytes += sums->in_run / runs;
            sums->bytes += sums->in_run / runs;
            sums->squares += sums->in_run * sums->in_run / runs;
            sums->in_run = 0;
        }
    }
    return all;
}

/* A side that has no sample of a function may have missed a few. */
static double variance_of(const struct sums *sums, const struct lp_side *side) {
    double runs = (double)side->trials.count, rate = (double)side->trials.items->memory_rate;
    double spread = runs > 1 ? (sums->squares - sums->bytes * sums->bytes) / (runs - 1) : 0;
    return LP_MAX(sums->variance, rate * rate) + LP_MAX(spread, 0);
}

static int most_added_first(const void *left, const void *right) {
    const struct lp_allocation_change *a = left, *b = right;
    return LP_DESCENDING(a->bytes[1] - a->bytes[0], b->bytes[1] - b->bytes[0]);
}

struct lp_allocation_changes lp_compare_allocations(const struct lp_side sides[2],
                                                    struct lp_lens *lens, double threshold) {
    struct lp_allocation_changes changes = {0};
    for (int side = 0; side < 2; side++)
        LP_EACH (trial, sides[side].trials)
            if (!trial->memory_rate) return changes;
    changes.is_known = true;
    struct sums_by_function before = add_up(&sides[0], lens), after = add_up(&sides[1], lens);
    for (uint32_t function = 0; function < LP_MAX(before.count, after.count); function++) {
        const struct sums *base = LP_AT(before, function), *new = LP_AT(after, function);
        double size = fabs(new->bytes - base->bytes);
        double variance = variance_of(base, &sides[0]) + variance_of(new, &sides[1]);
        if (size * size > DEVIATIONS * DEVIATIONS * variance &&
            100 * size > threshold * base->bytes &&
            size >= LEAST_SHARE * LP_MAX(before.bytes, after.bytes))
            *LP_APPEND(changes) = (struct lp_allocation_change){
                function, {base->bytes, new->bytes}, {base->samples, new->samples}};
    }
    free(before.items);
    free(after.items);
    LP_SORT(changes, most_added_first);
    return changes;
}
