/* annotations.h: a program's frames, counters and log, at a size that a page can hold.
 *
 * Each is exact while it fits. Past that, frames are joined in runs that keep their worst, a
 * counter's values that are close in time keep their lowest, highest and last, and the log loses
 * its first lines.
 *
 * A run of frames is written as LEB128 numbers: the step from the last run's end, its length and
 * its count; and for more than one frame, the worst's length and how long before the end it ended.
 * Last comes the id of the worst's thread.
 */
#ifndef LP_VIEW_ANNOTATIONS_H
#define LP_VIEW_ANNOTATIONS_H

#include "src/report/report.h"
#include "src/view/sheet.h"

struct lp_game_frame_run {
    uint64_t begin, end, count, worst, worst_end;
    int32_t worst_tid;
};

struct lp_view_annotations {
    struct lp_observer observer;
    struct lp_sheet *sheet;
    const struct lp_report *report;
    size_t room; /* in runs of frames, in values of all counters, and in lines */
    struct lp_game_frame_run run;
    uint64_t frames_a_run, last_run_end;
    LP_ARRAY(struct lp_view_counter) counters;
    struct lp_map counter_index;
    size_t values;
    uint64_t grain; /* values within so long of each other are joined */
};

/* Observes the second replay, after the one that made `report`. */
void lp_view_annotations_init(struct lp_view_annotations *annotations, struct lp_model *model,
                              struct lp_sheet *sheet, const struct lp_report *report, size_t room);

/* Moves them into the sheet. */
void lp_view_annotations_finish(struct lp_view_annotations *annotations);

#endif
