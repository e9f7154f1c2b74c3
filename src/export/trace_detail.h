/* trace_detail.h: how much of each kind of thing a trace holds.
 *
 * Writing a trace counts what there is. From those counts, a next attempt can be made smaller.
 */
#ifndef LP_EXPORT_TRACE_DETAIL_H
#define LP_EXPORT_TRACE_DETAIL_H

#include "src/export/plan.h"

#define LP_LENGTH_CLASSES 512 /* eight to each power of two */

/* Zeroed, it asks for everything. */
struct lp_trace_detail {
    const struct lp_plan *plan; /* the threads and coroutines, and how their states are merged */
    uint64_t shortest;          /* of zones, frames, stalls, pauses and start-ups */
    uint64_t counter_grain;     /* a counter keeps three values of each such time; 0 for all */
    uint64_t first_line;        /* of the log */
    struct lp_trace_census {
        uint64_t lengths[LP_LENGTH_CLASSES], too_short;
        uint64_t counters, values, lines;
    } census;
};

/* Counts a slice of any kind but a state, and returns whether to write it. */
bool lp_trace_keeps(struct lp_trace_detail *detail, uint64_t length);

/* Allows about `states` slices of states, and fewer things of each other kind. */
void lp_trace_reduce(struct lp_trace_detail *detail, struct lp_plan *plan, uint64_t states);

/* What the last attempt left out, for the caller to free; NULL if nothing. */
char *lp_trace_shortfall(const struct lp_trace_detail *detail);

#endif
