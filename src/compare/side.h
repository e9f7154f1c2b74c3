/* side.h: what a comparison keeps of the runs of one version of a program. */
#ifndef LP_COMPARE_SIDE_H
#define LP_COMPARE_SIDE_H

#include "src/compare/elapsed.h"
#include "src/report/report.h"

enum lp_measure { LP_BY_TIME, LP_BY_CPU, LP_BY_INSTRUCTIONS, LP_MEASURE_COUNT };

/* Instructions, or nanoseconds on CPU and asleep in a call. */
struct lp_cost {
    uint32_t id;
    uint64_t amount;
    uint64_t estimated; /* the part that may be another function's */
};

struct lp_costs {
    struct lp_cost *items; /* an id may come more than once */
    size_t count, capacity;
};

struct lp_trial {
    uint64_t totals[LP_MEASURE_COUNT];
    struct lp_costs stacks, bodies;   /* by stack; by the body function of coroutines */
    uint64_t in_c_ns;                 /* the CPU time of samples in C functions */
    struct lp_allocators allocations; /* by stack, which may come more than once */
    uint64_t memory_rate;             /* 0 unless all allocations were sampled */
};

struct lp_side {
    struct lp_names names;
    LP_ARRAY(struct lp_trial) trials;
};

void lp_side_init(struct lp_side *side);
void lp_side_free(struct lp_side *side);

void lp_side_add(struct lp_side *side, const struct lp_report *report,
                 const struct lp_elapsed *elapsed, bool by_instructions);

/* Puts the base's costs in terms of the new side's names, which gain the functions that are gone.
 */
void lp_side_translate(struct lp_side *base, struct lp_side *new);

#endif
