/* zones.h: the zones of a recording, at a size that a page can hold.
 *
 * They are exact while they fit. Past that, short ones of one row and path that end close together
 * are joined. A joined entry keeps its zones' count, sums and longest, so no total ever changes.
 *
 * They are written by lane, which is one depth of one row, as LEB128 numbers:
 *
 *   lane  = row + 1, depth, number of entries, entries by their begins
 *   entry = path, step from the last begin, length, CPU time, a bit for each ending, their counts,
 *           and for more than one zone: wall time, the longest, its begin from the entry's
 */
#ifndef LP_VIEW_ZONES_H
#define LP_VIEW_ZONES_H

#include "src/view/sheet.h"

/* Set `window` and `room`, and zero the rest. */
struct lp_view_zones {
    struct lp_window window;
    size_t room; /* in entries; only more paths than that can pass it */
    LP_ARRAY(struct lp_zone_entry) list;
    struct lp_map latest; /* a row and a path to their last entry's place plus 1 */
    uint64_t grain;       /* zones shorter than this are joined */
    bool is_full;         /* joining makes no more room, so further entries get no row */
};

/* `row` counts from 1; with 0 the zone is only summed. The zones of a crowd overlap, and are joined
 * whatever their length. */
void lp_view_zones_add(struct lp_view_zones *zones, uint32_t row, bool in_crowd,
                       const struct lp_zone_span *span);

/* Writes them to `bytes`, and frees them. */
void lp_view_zones_finish(struct lp_view_zones *zones, const struct lp_names *names,
                          struct lp_bytes *bytes);

#endif
