/* memory.h: the collector's pauses, and allocated and live bytes, at a size that a page can hold.
 */
#ifndef LP_VIEW_MEMORY_H
#define LP_VIEW_MEMORY_H

#include "src/view/series.h"

struct lp_view_pause {
    uint64_t begin, end;
    int32_t pid;
    uint32_t thread_row, coroutine_row; /* plus 1; 0 for none */
};

/* Start it zeroed. */
struct lp_view_memory {
    struct lp_view_samples allocations;
    LP_ARRAY(struct lp_view_pause) pauses;
    uint64_t too_short; /* of too many pauses, those up to this length are left out */
};

void lp_view_memory_pause(struct lp_view_memory *memory, struct lp_view_pause pause);

/* Moves it into the sheet, with the live bytes of a model that has finished. */
void lp_view_memory_finish(struct lp_view_memory *memory, const struct lp_model *model,
                           struct lp_sheet *sheet);

#endif
