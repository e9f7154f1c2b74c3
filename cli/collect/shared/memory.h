/* memory.h: reads the records of Lua's collector and allocator. */
#ifndef LP_COLLECT_SHARED_MEMORY_H
#define LP_COLLECT_SHARED_MEMORY_H

#include "cli/collect/shared/shared.h"

lp_payload_reader lp_read_collector, lp_read_block;

/* A pause is recorded at its end, which may be later than the merge can wait. So one that lasts is
 * announced from the slot. `stamp` is the slot's `pause_stamp` from before the stream was drained.
 */
void lp_pause_watch(struct lp_stream *stream, uint64_t stamp);

#endif
