/* picture.h: the rows of a plan, cut into columns that each know their share of every state.
 *
 * Its size depends on the plan's limits, and not on the recording.
 */
#ifndef LP_EXPORT_PICTURE_H
#define LP_EXPORT_PICTURE_H

#include "src/export/plan.h"
#include "src/record/reader.h"

#define LP_PICTURE_COLUMNS 680

struct lp_picture_row {
    uint64_t ordinal;
    bool is_coroutine;
    int32_t pid;
    uint64_t number; /* a thread's tid, or a coroutine's number */
    uint32_t body;   /* a coroutine's function */
    uint32_t stack;  /* where it last yielded */
    char name[32];   /* a thread's */
    bool failed;
    uint64_t end;
    uint64_t state_ns[LP_STATE_COUNT];
    double shares[LP_PICTURE_COLUMNS][LP_STATE_COUNT]; /* of a column's width */
};

struct lp_picture {
    struct lp_observer observer;
    const struct lp_plan *plan;
    struct lp_window window;
    LP_ARRAY(struct lp_picture_row) rows; /* in order of birth */
};

/* Replays `window` of the recording a second time, after the replay that `plan` observed. Returns
 * NULL, or what is wrong with the recording. The caller frees that, and the rows. */
char *lp_picture_take(struct lp_picture *picture, struct lp_recording *recording,
                      struct lp_window window, const struct lp_plan *plan);

/* From 0 to LP_PICTURE_COLUMNS. */
double lp_picture_column(const struct lp_picture *picture, uint64_t time);

#endif
