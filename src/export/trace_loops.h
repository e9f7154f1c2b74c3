/* trace_loops.h: the tracks of a trace that hold what was worked out of each loop: its start-up,
 * its stalls, and its frames where the program marks none. */
#ifndef LP_EXPORT_TRACE_LOOPS_H
#define LP_EXPORT_TRACE_LOOPS_H

#include <stdio.h>

#include "src/export/trace_detail.h"
#include "src/report/stalls.h"

/* `stalls` has finished. */
void lp_trace_loops(const struct lp_stalls *stalls, bool with_frames,
                    struct lp_trace_detail *detail, FILE *out);

#endif
