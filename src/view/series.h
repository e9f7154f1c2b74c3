/* series.h: the samples and the counters of a recording, at a size that a page can hold. */
#ifndef LP_VIEW_SERIES_H
#define LP_VIEW_SERIES_H

#include "src/view/sheet.h"

struct lp_view_sample {
    uint64_t time, weight;
    uint32_t thread_row, coroutine_row; /* plus 1; 0 for none */
    uint32_t stack, native;             /* the second has native frames too */
    uint32_t count;                     /* of those that were joined */
    bool is_estimate, has_unsure_line;
};

/* When there are too many, those that are alike and close in time are joined. Start it zeroed. */
struct lp_view_samples {
    LP_ARRAY(struct lp_view_sample) list;
    LP_ARRAY(uint64_t) unsampled; /* CPU time by stack; it belongs to no one moment */
    uint64_t grain;
    size_t room;
};

void lp_view_samples_add(struct lp_view_samples *samples, struct lp_view_sample sample);

void lp_view_samples_put(const struct lp_view_samples *samples, struct lp_bytes *part);

/* Moves samples of CPU time into the sheet. */
void lp_view_samples_finish(struct lp_view_samples *samples, struct lp_sheet *sheet);

#define LP_TRACK_SLOTS 2048

/* The highest value in each slot of time. Set `name` and `unit`, and zero the rest. */
struct lp_counter_track {
    const char *name, *unit;
    uint64_t value;
    size_t slot;
    size_t unknown; /* slots from the start up to and with that of the first value */
    uint64_t highest[LP_TRACK_SLOTS];
};

void lp_counter_track_set(struct lp_counter_track *track, struct lp_window window, uint64_t time,
                          uint64_t value);

/* Gives the value that it had until it was first set. */
void lp_counter_track_backfill(struct lp_counter_track *track, uint64_t value);

void lp_counter_track_finish(struct lp_counter_track *track, struct lp_window window,
                             cJSON *tracks);

#endif
