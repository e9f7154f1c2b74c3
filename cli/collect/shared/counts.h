/* counts.h: reads a thread's counters of instructions and calls, and records how far each has
 * risen. */
#ifndef LP_COLLECT_SHARED_COUNTS_H
#define LP_COLLECT_SHARED_COUNTS_H

#include "cli/collect/shared/shared.h"

/* From the value that `end` gives on, the counter at its place is that of another stack. */
void lp_counts_assign(struct lp_stream *stream, struct lp_long_stack_end end, uint32_t stack);

/* The counters are copied before the stream is drained, and recorded after. So the stream describes
 * all that they have counted. The first returns NULL if there are none. */
const uint64_t *lp_counts_copy(struct lp_stream *stream);
void lp_counts_record(struct lp_stream *stream, const uint64_t *values);

#endif
