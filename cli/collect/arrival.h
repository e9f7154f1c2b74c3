/* arrival.h: the states and coroutines that a process had before it was attached to.
 *
 * Suspended coroutines are simply recorded. Those that were running form a chain for each thread,
 * which is then watched from outside.
 */
#ifndef LP_COLLECT_ARRIVAL_H
#define LP_COLLECT_ARRIVAL_H

#include "cli/inspect/inspect.h"

struct lp_process_image;
struct lp_shared;
struct lp_shared_pool;

struct lp_stack_pointer {
    pid_t tid;
    uint64_t sp;
};

struct lp_arrival {
    pid_t pid;
    uint64_t image; /* as its library states it; 0 if it is watched from outside only */
    uint64_t since; /* the monotonic time at which it went on with its hooks in place */
    struct lp_inspection *inspection;
    struct lp_shared_pool *pool;              /* becomes the collector's; NULL without an image */
    LP_ARRAY(struct lp_stack_pointer) stacks; /* of the threads that were stopped */
};

void lp_arrival_record(struct lp_shared *shared, struct lp_process_image *image,
                       const struct lp_arrival *arrival, uint64_t time);

#endif
