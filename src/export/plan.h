/* plan.h: the first pass of a statemap: which rows to draw, and how finely.
 *
 * A statemap is exact while it fits the limits. Past them it keeps the rows that matter most, and
 * gives each a share of the data.
 */
#ifndef LP_EXPORT_PLAN_H
#define LP_EXPORT_PLAN_H

#include "src/report/requests.h"

struct lp_limits {
    uint64_t data;
    size_t coroutine_rows, thread_rows;
};

#define LP_DEFAULT_LIMITS ((struct lp_limits){1000000, 1000, 10000})

/* A list of the times in a row that are never merged: those of its slowest requests. */
struct lp_whole {
    struct lp_window time;
    uint64_t data; /* that it adds, at most */
    struct lp_whole *next;
};

static inline bool lp_is_kept_whole(const struct lp_whole *whole, uint64_t begin, uint64_t end) {
    while (whole && (begin < whole->time.begin || end > whole->time.end)) whole = whole->next;
    return whole;
}

struct lp_row {
    uint64_t ordinal;
    uint64_t spans;   /* that are not empty */
    uint64_t held_ns; /* on a thread: what makes a row matter */
    uint64_t lifetime_ns;
    uint32_t states;         /* a bit for each that it was in */
    uint64_t run, long_span; /* spans to merge at a time, 1 for exact; and the least kept whole */
    struct lp_whole *wholes;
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
    struct lp_requests *requests;
    struct lp_lens lens; /* of `own_requests` */
    struct lp_requests own_requests;
    LP_ARRAY(struct lp_row) ended; /* coroutines that may have had one of the slowest requests */
    size_t most_ended;
    /* After the finish: */
    struct lp_whole *wholes;
    LP_ARRAY(struct lp_row) rows;
    struct lp_map row_index; /* an entity's ordinal to its place in `rows` plus 1 */
    size_t coroutine_rows;
    bool coarse;
};

void lp_plan_init(struct lp_plan *plan, struct lp_model *model, struct lp_limits limits);

/* The same, for a model whose requests are being followed already. */
void lp_plan_init_beside(struct lp_plan *plan, struct lp_model *model, struct lp_limits limits,
                         struct lp_requests *requests);

/* What the statemap leaves out, for the caller to free; NULL if it is exact. */
char *lp_plan_shortfall(const struct lp_plan *plan);

/* Sets `run` and `long_span` so that the rows fit in `data`. Returns whether any is not exact. */
bool lp_share_data(struct lp_row *rows, size_t count, uint64_t data);

void lp_plan_free(struct lp_plan *plan);

#endif
