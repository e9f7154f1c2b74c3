/* row_labels.h: what each coroutine has been for, to label its row with.
 *
 * It may observe a second replay, with a lens on the names of the first.
 */
#ifndef LP_REPORT_ROW_LABELS_H
#define LP_REPORT_ROW_LABELS_H

#include "src/model/model.h"
#include "src/report/routers.h"

struct lp_row_labels {
    struct lp_observer observer;
    struct lp_lens *lens;
    LP_ARRAY(struct lp_row_task) rows; /* by handle */
    struct lp_routers routers;
};

void lp_row_labels_init(struct lp_row_labels *labels, struct lp_model *model, struct lp_lens *lens);

/* The name that the program gave it; or its task, if it has had only one; or else its body. Then
 * its handler, or its state if there are several: "handle_item app.lua:18 (content /api)". For the
 * caller to free. */
char *lp_row_label(struct lp_row_labels *labels, const struct lp_coroutine *coroutine);

/* The same without the place. */
char *lp_short_row_label(struct lp_row_labels *labels, const struct lp_coroutine *coroutine);

void lp_row_labels_free(struct lp_row_labels *labels);

#endif
