/* trace.h: streams every span as Chrome trace JSON, with a track for each thread and coroutine. */
#ifndef LP_EXPORT_TRACE_H
#define LP_EXPORT_TRACE_H

#include <stdio.h>

#include "src/record/reader.h"
#include "src/report/stalls.h"

/* Replays the recording a second time, as lp_write_statemap does, and counts what it writes in
 * `slices`. `stalls` observed the first replay. Returns NULL, or what is wrong with the recording,
 * for the caller to free. */
char *lp_write_trace(struct lp_recording *recording, struct lp_window window,
                     const struct lp_stalls *stalls, uint64_t *slices, FILE *out);

#endif
