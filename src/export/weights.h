/* weights.h: adds up one kind of cost by stack, body function and state, as profiles need it.
 *
 * The sums are those of the report's functions, waits, suspensions, memory or zones. A zone's
 * stack is its path, and its time is that which no inner zone has.
 */
#ifndef LP_EXPORT_WEIGHTS_H
#define LP_EXPORT_WEIGHTS_H

#include "src/report/memory_use.h"
#include "src/report/profile.h"

enum lp_weight {
    LP_WEIGHT_CPU,
    LP_WEIGHT_BLOCKED,
    LP_WEIGHT_SUSPENDED,
    LP_WEIGHT_GC,
    LP_WEIGHT_ALLOC,
    LP_WEIGHT_LIVE,
    LP_WEIGHT_ZONE_WALL,
    LP_WEIGHT_ZONE_CPU,
    LP_WEIGHT_ZONE_GPU,
    LP_WEIGHT_COUNT
};

static inline bool lp_weighs_zones(enum lp_weight weight) {
    return weight >= LP_WEIGHT_ZONE_WALL;
}

struct lp_weight_info {
    const char *name, *counted; /* "blocked" time is spent in "waits"; the second may be NULL */
    enum lp_memory_cost memory;
    const char *space; /* Go's name for a weight in bytes; NULL for a time */
};

extern const struct lp_weight_info lp_weight_infos[LP_WEIGHT_COUNT];

struct lp_weighted_stack {
    uint32_t stack; /* never empty after the finish */
    uint32_t body;  /* a stack of one frame */
    bool in_coroutine;
    enum lp_state state;
    char *remark; /* becomes the innermost frame at the finish; may be NULL */
    uint64_t count, amount;
    uint64_t inner_ns; /* of the zones within it; taken off at the finish */
    uint32_t native;   /* is taken into `stack` at the finish */
    unsigned doubts;   /* the flags of a sample that tell of an estimate */
};

struct lp_weights {
    struct lp_observer observer;
    struct lp_names *names;
    enum lp_weight weight;
    enum lp_detail detail; /* may be set before the replay */
    bool has_native;
    LP_ARRAY(struct lp_weighted_stack) stacks; /* after the finish, only those with cost or zones */
    struct lp_map index;
};

void lp_weights_init(struct lp_weights *weights, struct lp_model *model, enum lp_weight weight);
void lp_weights_free(struct lp_weights *weights);

#endif
