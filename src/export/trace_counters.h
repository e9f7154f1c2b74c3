/* trace_counters.h: the process of a trace that holds the counters. */
#ifndef LP_EXPORT_TRACE_COUNTERS_H
#define LP_EXPORT_TRACE_COUNTERS_H

#include <stdio.h>

#include "src/export/trace_detail.h"

struct lp_trace_counters {
    struct lp_observer observer;
    struct lp_trace_detail *detail;
    FILE *out;
    LP_ARRAY(struct lp_trace_counter) list;
    struct lp_map index; /* the hash of a name to its place in `list` plus 1 */
};

void lp_trace_counters_init(struct lp_trace_counters *counters, struct lp_model *model,
                            struct lp_trace_detail *detail, FILE *out);

/* Writes the values that were held back, and frees the rest. */
void lp_trace_counters_finish(struct lp_trace_counters *counters);

#endif
