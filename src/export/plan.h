/* plan.h: the first pass of a statemap: which rows to draw, and how finely.
 *
 * A statemap is exact while it fits the limits. Past them it keeps the rows that matter most, and
 * gives each a share of the data.
 */
#ifndef LP_EXPORT_PLAN_H
#define LP_EXPORT_PLAN_H

#include "src/model/model.h"

struct lp_limits {
    uint64_t data;
    size_t coroutine_rows, thread_rows;
};

#define LP_DEFAULT_LIMITS ((struct lp_limits){1000000, 1000, 10000})

struct lp_row {
    uint64_t ordinal;
    uint64_t spans;   /* that are not empty */
    uint64_t held_ns; /* on a thread: what makes a row matter */
    uint64_t lifetime_ns;
    uint32_t states;         /* a bit for each that it was in */
    uint64_t run, long_span; /* spans to merge at a time, 1 for exact; and the least kept whole */
};

/* The rows that matter most of those offered so far, as a heap with the least first. */
struct lp_best_rows {
    struct lp_row *items;
    size_t count, capacity;
    uint64_t offered;
};

struct lp_plan {
    struct lp_observer observer;
    struct lp_limits limits;
    LP_ARRAY(struct lp_row) live_threads, live_coroutines; /* by handle */
    struct lp_best_rows best_threads, best_coroutines;
    LP_ARRAY(struct lp_examples) examples; /* by body function */
    /* After the finish: */
    LP_ARRAY(struct lp_row) rows;
    struct lp_map row_index; /* an entity's ordinal to its place in `rows` plus 1 */
    size_t coroutine_rows;
    bool coarse;
};

void lp_plan_init(struct lp_plan *plan, struct lp_model *model, struct lp_limits limits);

/* What the statemap leaves out, for the caller to free; NULL if it is exact. */
char *lp_plan_shortfall(const struct lp_plan *plan);

/* Sets `run` and `long_span` so that the rows fit in `data`. Returns whether any is not exact. */
bool lp_share_data(struct lp_row *rows, size_t count, uint64_t data);

void lp_plan_free(struct lp_plan *plan);

#endif
