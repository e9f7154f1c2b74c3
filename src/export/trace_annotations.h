/* trace_annotations.h: the tracks of a trace that hold zones, a GPU's zones and frames.
 *
 * A zone outlives its owner's states, so it cannot nest with them and has a track beside theirs.
 * Each track's begins and ends are written in order, since readers keep the order of equal times.
 */
#ifndef LP_EXPORT_TRACE_ANNOTATIONS_H
#define LP_EXPORT_TRACE_ANNOTATIONS_H

#include "src/export/trace_detail.h"
#include "src/export/trace_events.h"

struct lp_trace_annotations {
    struct lp_observer observer;
    const struct lp_names *names;
    struct lp_trace_detail *detail;
    FILE *out;
    uint64_t tracks;
    LP_ARRAY(struct lp_zone_owner) threads, coroutines; /* by handle */
    LP_ARRAY(uint64_t) begun; /* by open zone: once its begin is written, the CPU clock plus 1 */
    LP_ARRAY(char *) labels;  /* by path, as JSON */
    LP_ARRAY(struct lp_game_frame_track) frames;
    struct lp_map frame_index; /* a pid to its place in `frames` plus 1 */
};

/* `names` are those of the first replay. */
void lp_trace_annotations_init(struct lp_trace_annotations *annotations, struct lp_model *model,
                               const struct lp_names *names, struct lp_trace_detail *detail,
                               FILE *out);

void lp_trace_annotations_free(struct lp_trace_annotations *annotations);

#endif
