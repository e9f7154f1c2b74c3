/* load.h: loads our library on a borrowed thread, and starts it on a new pool. */
#ifndef LP_ATTACH_LOAD_H
#define LP_ATTACH_LOAD_H

#include "cli/attach/borrow.h"
#include "cli/collect/join.h"
#include "cli/inspect/inspect.h"

struct lp_load {
    struct lp_collector *collector;
    struct lp_objects *objects;
    const char *library; /* our path to it */
    int memory;          /* /proc/PID/mem */
    struct lp_inspection *inspection;

    /* Set by lp_load. */
    struct lp_shared_pool *pool;       /* NULL unless the library has started */
    uint64_t list;                     /* lp_objects_list, before it planned its edits */
    bool is_busy;                      /* it is recording for someone else */
    char *problem;                     /* or else why it has not started; for the caller to free */
    bool may_succeed_later, is_unsafe; /* the second: not at this place */
};

void lp_load(struct lp_load *load, struct lp_tracee *thread);

#endif
