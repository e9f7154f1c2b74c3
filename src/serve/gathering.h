/* gathering.h: costs of one kind by process, task and stack, over some stretch of time. */
#ifndef LP_SERVE_GATHERING_H
#define LP_SERVE_GATHERING_H

#include "src/model/entities.h"

enum lp_served_kind { LP_SERVE_MEMORY, LP_SERVE_WAITS, LP_SERVE_CPU, LP_SERVE_COROUTINES };

#define LP_SEVERAL_TASKS UINT32_MAX

struct lp_cost_row {
    int32_t pid;
    uint32_t task, stack;
    uint32_t native; /* see struct lp_sample */
    /* Of CPU time, the sample's doubts; of a wait, its site; of a coroutine, its state. */
    uint32_t detail;
    const char *remark; /* a literal, which becomes the innermost frame; may be NULL */
    bool is_live;       /* it holds the bytes in use, whichever task allocated them */
    double count;
    int64_t amount, live;
};

/* Start it zeroed, but for the first two. */
struct lp_gathering {
    enum lp_served_kind kind;
    struct lp_window window;
    LP_ARRAY(struct lp_cost_row) rows;
    struct lp_map index;
};

/* Adds its three figures to the row that is otherwise the same. When there are very many rows, a
 * new one gives up its stack. */
void lp_gathering_add(struct lp_gathering *gathering, struct lp_cost_row cost);

/* Drops the rows of processes that are in neither map. */
void lp_gathering_keep(struct lp_gathering *gathering, const struct lp_map *pids,
                       const struct lp_map *more_pids);

void lp_gathering_free(struct lp_gathering *gathering);

#endif
