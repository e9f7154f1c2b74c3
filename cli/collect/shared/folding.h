/* folding.h: gives up detail for the sake of totals, when the merge cannot keep up with a thread.
 *
 * Within a stretch of brief slices, all those of one coroutine that end at one stack become one
 * slice of their total length, and an event that tells how many they were.
 */
#ifndef LP_COLLECT_SHARED_FOLDING_H
#define LP_COLLECT_SHARED_FOLDING_H

#include "cli/collect/tracks/track.h"
#include "src/base/map.h"

/* A longer slice or gap may hold a preemption, and ends the stretch. */
#define LP_BRIEF_SLICE (20 * LP_US)
#define LP_LONGEST_STRETCH (2 * LP_MS)

struct lp_folded_slices {
    uint64_t address, total_ns, last_end;
    uint32_t stack, count, longest_ns;
};

/* Start it zeroed. */
struct lp_fold {
    uint64_t begin, end;       /* of the stretch so far */
    uint64_t open, open_since; /* the coroutine whose resume was the last record, or 0 */
    LP_ARRAY(struct lp_folded_slices) all;
    struct lp_map index;
    struct lp_folded_slices *latest; /* or NULL */
};

/* Ends the stretch, and queues what it holds. This must come before any other item of the thread.
 */
void lp_fold_flush(struct lp_fold *fold, struct lp_track *track);

static inline void lp_fold_resume(struct lp_fold *fold, struct lp_track *track, uint64_t time,
                                  uint64_t address) {
    if (fold->open || time - fold->end > LP_BRIEF_SLICE || time - fold->begin > LP_LONGEST_STRETCH)
        lp_fold_flush(fold, track);
    if (!fold->all.count) fold->begin = time;
    fold->open = address;
    fold->open_since = time;
}

struct lp_folded_slices *lp_fold_find(struct lp_fold *fold, uint32_t stack);

/* Returns false, and takes nothing, unless this ends a brief slice. */
static inline bool lp_fold_yield(struct lp_fold *fold, uint64_t time, uint64_t address,
                                 uint32_t stack) {
    uint64_t length = time - fold->open_since;
    if (!address || address != fold->open || length > LP_BRIEF_SLICE) return false;
    struct lp_folded_slices *slices = fold->latest;
    if (!slices || slices->address != address || slices->stack != stack)
        slices = lp_fold_find(fold, stack);
    slices->count++;
    slices->total_ns += length;
    slices->longest_ns = LP_MAX(slices->longest_ns, (uint32_t)length);
    slices->last_end = fold->end = time;
    fold->open = 0;
    return true;
}

void lp_fold_free(struct lp_fold *fold);

#endif
