/* picture.h: the rows of a plan, cut into columns that each know their share of every state.
 *
 * Its size depends on the plan's limits, and not on the recording.
 */
#ifndef LP_EXPORT_PICTURE_H
#define LP_EXPORT_PICTURE_H

#include "src/export/plan.h"
#include "src/record/reader.h"
#include "src/report/zones.h"

#define LP_PICTURE_COLUMNS 680
#define LP_PICTURE_ZONES 8

struct lp_picture_row {
    uint64_t ordinal;
    bool is_coroutine;
    int32_t pid;
    uint64_t number; /* a thread's tid, or a coroutine's number */
    uint32_t body;   /* a coroutine's function */
    uint32_t label;  /* the last name that the program gave it, or 0 */
    uint32_t stack;  /* where it last yielded */
    char name[32];   /* a thread's */
    bool failed;
    uint64_t end;
    uint64_t state_ns[LP_STATE_COUNT];
    double shares[LP_PICTURE_COLUMNS][LP_STATE_COUNT]; /* of a column's width */
};

struct lp_picture_zone {
    const struct lp_zone_total *total;
    double shares[LP_PICTURE_COLUMNS]; /* above 1 where several are open at once */
};

struct lp_picture {
    struct lp_observer observer;
    const struct lp_plan *plan;
    struct lp_window window;
    LP_ARRAY(struct lp_picture_row) rows;           /* in order of birth */
    struct lp_picture_zone zones[LP_PICTURE_ZONES]; /* the longest in all, as a tree */
    size_t zone_count, all_zones;
};

/* Replays `window` of the recording a second time, after the replay that `plan` and `zones`
 * observed. Returns NULL, or what is wrong with the recording. The caller frees that, and the rows.
 */
char *lp_picture_take(struct lp_picture *picture, struct lp_recording *recording,
                      struct lp_window window, const struct lp_plan *plan,
                      const struct lp_zones *zones);

/* From 0 to LP_PICTURE_COLUMNS. */
double lp_picture_column(const struct lp_picture *picture, uint64_t time);

#endif
