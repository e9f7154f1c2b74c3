/* crowd.h: the coroutines of one kind that get no row of their own, summed in slots of time. */
#ifndef LP_VIEW_CROWD_H
#define LP_VIEW_CROWD_H

#include "src/view/sheet.h"

#define LP_CROWD_SLOTS 256

struct lp_crowd {
    uint32_t row;
    LP_ARRAY(struct lp_crowd_tag) tags;
    struct lp_map tag_index;
};

void lp_crowd_add(struct lp_crowd *crowd, struct lp_window window, struct lp_piece piece);

/* Writes the sums into `row`, and frees the crowd. */
void lp_crowd_finish(struct lp_crowd *crowd, struct lp_window window, struct lp_sheet_row *row);

#endif
