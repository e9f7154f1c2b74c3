/* routers.h: finds where a task sends its requests to different handlers.
 *
 * A router calls several functions of the user's from one line that does not name them, as through
 * a table; or it chooses among them by comparing text; or it is named as a router.
 */
#ifndef LP_REPORT_ROUTERS_H
#define LP_REPORT_ROUTERS_H

#include "src/report/words.h"

/* Where a stack leads, by what is known so far. */
struct lp_handling {
    uint32_t task;    /* see lp_task_of */
    uint32_t handler; /* the task, if there is no router below it */
    uint32_t rank;    /* the higher, the surer that it is a request's handler; 0 without a router */
    uint32_t key; /* stacks with one key are likely to keep one handler; 0 without user's code */
    uint32_t body, version; /* for which it holds */
};

#define LP_ROUTED_BY_NAME 1 /* the lowest rank */

/* Start it zeroed, but for `lens`. */
struct lp_routers {
    struct lp_lens *lens;
    struct lp_map
        callees; /* a possible router to the one function that it has called, or several */
    struct lp_map keys;
    LP_ARRAY(struct lp_handling) known; /* by stack */
    uint32_t version;                   /* rises with each router found */
};

const struct lp_handling *lp_routers_work_out(struct lp_routers *routers, uint32_t body,
                                              uint32_t stack, bool is_sample);

/* Learns from the stack of a coroutine with that body. The result lasts until the next call. */
static inline const struct lp_handling *lp_routers_follow(struct lp_routers *routers, uint32_t body,
                                                          uint32_t stack, bool is_sample) {
    const struct lp_handling *known = LP_AT(routers->known, stack);
    return known->version == routers->version + 1 && known->body == body
               ? known
               : lp_routers_work_out(routers, body, stack, is_sample);
}

void lp_routers_free(struct lp_routers *routers);

#endif
