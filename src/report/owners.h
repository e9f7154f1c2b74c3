/* owners.h: whose the CPU time was: which Lua state's, and which of a host's handlers'.
 *
 * Time in coroutines is exact. Time outside them, and the split among tasks, come from samples.
 */
#ifndef LP_REPORT_OWNERS_H
#define LP_REPORT_OWNERS_H

#include "src/report/heap_sizes.h"
#include "src/report/lens.h"

struct lp_owned_task {
    uint32_t function;
    uint64_t samples;
};

/* A Lua state or a handler; or several with one name. */
struct lp_owner {
    char name[LP_MAX_LABEL];
    uint64_t count; /* of states, or of a handler's coroutines */
    uint64_t cpu_ns, samples;
    LP_ARRAY(struct lp_owned_task) tasks;
    /* Of states: */
    int32_t pid;
    uint32_t heap;       /* its number; 0 if that is unknown, or for several */
    uint64_t heap_bytes; /* when it was last seen, or 0; of several, the largest */
    bool has_sibling;
};

struct lp_owner_list {
    struct lp_owner *items;
    size_t count, capacity;
};

struct lp_owners {
    struct lp_observer observer;
    struct lp_lens *lens;
    uint64_t begin;            /* earlier time does not count */
    struct lp_owner_list open; /* by the vm's handle */
    struct lp_owner_list vms, handlers;
    struct lp_heap_sizes heaps;
    struct lp_map handler_index, name_index;
};

void lp_owners_init(struct lp_owners *owners, struct lp_model *model, struct lp_lens *lens);

/* Completes `vms` and `handlers`, with the busiest first. The model's finish does this too. */
void lp_owners_settle(struct lp_owners *owners);

/* Forgets all figures, and counts from now. */
void lp_owners_restart(struct lp_owners *owners);

void lp_owners_free(struct lp_owners *owners);

static inline uint64_t lp_owned_cpu(const struct lp_owner *owner, struct lp_owned_task task) {
    return (uint64_t)((long double)task.samples / owner->samples * owner->cpu_ns);
}

/* What tells most: the handlers; or the states by name, if a process has run several with different
 * names; or nothing. The busiest come first. The caller frees the list. */
struct lp_owner_list lp_notable_owners(const struct lp_owners *owners);

void lp_owner_list_free(struct lp_owner_list *list);

/* "HANDLERS" or "STATES" */
static inline const char *lp_owners_title(const struct lp_owners *owners) {
    return owners->handlers.count ? "HANDLERS" : "STATES";
}

/* "agent ×4 1.2 s · db 800 ms", for the caller to free; NULL if nothing is notable. With a
 * `whole_ns`, the times are given as shares of it. */
char *lp_owners_text(const struct lp_owners *owners, uint64_t whole_ns);

#endif
