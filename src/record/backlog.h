/* backlog.h: where the recent past lies in a recording that is still being written.
 *
 * A reader can start only where a segment opens, so the backlog always starts at one. The flight
 * recorder and the live page each keep a backlog, and copy from it with excerpt.h.
 */
#ifndef LP_RECORD_BACKLOG_H
#define LP_RECORD_BACKLOG_H

#include <stdbool.h>
#include <stdint.h>

#include "src/base/alloc.h"

/* One or more blocks of a segment. It ends where the next part begins. */
struct lp_backlog_part {
    uint64_t begin;  /* in the recording's time */
    uint64_t offset; /* in the file */
    bool opens_segment;
    uint32_t records_size; /* before compression; 0 if it is not known */
};

/* The functions need at least one part. */
struct lp_backlog {
    LP_ARRAY(struct lp_backlog_part) parts; /* the oldest first */
};

/* The last part that begins by `time`, or else the first. */
const struct lp_backlog_part *lp_backlog_at(const struct lp_backlog *backlog, uint64_t time);

/* Forgets the segments before the one that holds `part`. Pointers to parts are then stale. */
void lp_backlog_keep_from(struct lp_backlog *backlog, const struct lp_backlog_part *part);

#endif
