/* trace_pauses.h: a track for each thread that ran Lua's collector, with its long pauses. */
#ifndef LP_EXPORT_TRACE_PAUSES_H
#define LP_EXPORT_TRACE_PAUSES_H

#include <stdio.h>

#include "src/export/trace_detail.h"

/* Set all but `observer` and `tracks`, and then call lp_trace_pauses_observe. */
struct lp_trace_pauses {
    struct lp_observer observer;
    const struct lp_names *names; /* of the first replay, which knows the names learnt late */
    struct lp_trace_detail *detail;
    FILE *out;
    struct lp_map tracks; /* a thread's ordinal to its number; for the caller to free */
};

void lp_trace_pauses_observe(struct lp_trace_pauses *pauses, struct lp_model *model);

#endif
