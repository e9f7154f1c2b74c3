/* groups.h: the living states of an inspection, with identical ones put together. */
#ifndef LP_INSPECT_GROUPS_H
#define LP_INSPECT_GROUPS_H

#include "cli/inspect/threads.h"

#define LP_GROUP_NAMES 4

struct lp_group {
    enum lp_state state;
    uint32_t stack; /* the body, if it has not started */
    uint32_t order; /* in which the groups were met */
    uint64_t count;
    bool is_main, started, estimated;
    const struct lp_found_thread *wait; /* a thread that sleeps as all of the group's do, or NULL */
    LP_ARRAY(struct lp_found_thread) threads;
    uint32_t names[LP_GROUP_NAMES]; /* of its fibers, as texts; 0 after the last */
    bool has_more_names;
};

struct lp_groups {
    LP_ARRAY(struct lp_group) all; /* largest first */
    uint64_t coroutines;
    struct lp_found_threads threads;
};

/* Call it just after lp_inspection_list: it looks at the threads. */
void lp_groups_make(struct lp_groups *groups, const struct lp_inspection *inspection);

/* Moves the resting coroutines whose addresses are in `chosen` into groups of their own. */
void lp_groups_move(struct lp_groups *from, struct lp_groups *to,
                    const struct lp_inspection *inspection, const struct lp_map *chosen);
void lp_groups_free(struct lp_groups *groups);

#endif
