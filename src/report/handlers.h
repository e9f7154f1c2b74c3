/* handlers.h: files requests by the way that they took, and in the end by their tasks.
 *
 * Until the end it is open whether a coroutine's requests are its trips or its life, and where the
 * routers are. So both readings are filed, each under its stack, and sorted out then.
 */
#ifndef LP_REPORT_HANDLERS_H
#define LP_REPORT_HANDLERS_H

#include "src/report/request_sets.h"
#include "src/report/routers.h"
#include "src/report/yields.h"

struct lp_way {
    uint32_t body;    /* a function */
    uint32_t name;    /* the function that stands for a name which the program gave, or 0 */
    uint32_t idle;    /* the place that the coroutine took for idle, or 0 */
    uint32_t waited;  /* the stack of a wait that tells most of its handler, or 0 */
    uint32_t sampled; /* that of a sample which tells more, or 0 */
    bool is_trip;
};

struct lp_way_file {
    struct lp_way way;
    struct lp_request_set set;
    double unsampled; /* how many like its own are likely to have had no sample */
};

/* The requests of one task. */
struct lp_handler {
    uint32_t function;
    uint32_t router; /* the task that it was split from, or 0 */
    uint32_t body;
    struct lp_request_set set;
};

/* Start it zeroed, but for `routers.lens` and `yields.lens`. */
struct lp_handlers {
    struct lp_routers routers;
    struct lp_yields yields;
    LP_ARRAY(struct lp_way_file) files;
    struct lp_map file_index;
    LP_ARRAY(struct lp_handler) list; /* after lp_handlers_settle; those with most requests first */
};

struct lp_way_file *lp_handlers_file(struct lp_handlers *handlers, struct lp_way way);

/* Replaces `list` by the requests that have been filed since the last time. */
void lp_handlers_settle(struct lp_handlers *handlers);

/* NULL if that task had no request. */
const struct lp_handler *lp_handler_of(const struct lp_handlers *handlers, uint32_t function);

/* Puts into `ordinals` the coroutines of all requests that are kept whole so far. */
void lp_handlers_list_kept(const struct lp_handlers *handlers, struct lp_map *ordinals);

void lp_handlers_free(struct lp_handlers *handlers);

#endif
