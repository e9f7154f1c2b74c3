/* records.h: gives each record in a chunk to the reader that src/wire/records.def names. */
#ifndef LP_COLLECT_SHARED_RECORDS_H
#define LP_COLLECT_SHARED_RECORDS_H

#include "cli/collect/shared/shared.h"

/* From the stream's offset up to `used`. Returns false at what the library cannot have written. */
bool lp_read_records(struct lp_stream *stream, const struct lp_chunk *chunk, uint32_t used);

/* The thread has been losing events since a stamp. */
void lp_open_gap(struct lp_stream *stream, uint64_t stamp);

#endif
