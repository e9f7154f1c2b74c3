/* trace.h: streams spans as Chrome trace JSON, with a track for each thread and coroutine. */
#ifndef LP_EXPORT_TRACE_H
#define LP_EXPORT_TRACE_H

#include <stdio.h>

#include "src/export/trace_detail.h"
#include "src/record/reader.h"
#include "src/report/stalls.h"

/* A browser holds no text of over 512 MB, and its tools need several times a trace's size. */
#define LP_TRACE_BYTES 100000000
#define LP_TRACE_LIMITS ((struct lp_limits){250000, 5000, 5000})

struct lp_trace_export {
    struct lp_recording *recording;
    struct lp_window window;
    const struct lp_stalls *stalls; /* observed the first replay */
    struct lp_trace_detail detail;
    bool shows_secrets;
};

/* Both replay the recording again, as lp_write_statemap does. They return NULL, or what is wrong
 * with it, for the caller to free. */

/* Lowers the detail until the trace has at most `bytes`. `plan` observed the first replay. */
char *lp_fit_trace(struct lp_trace_export *trace, struct lp_plan *plan, uint64_t bytes);

char *lp_write_trace(struct lp_trace_export *trace, FILE *out);

#endif
