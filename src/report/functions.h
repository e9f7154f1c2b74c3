/* functions.h: CPU time by function, from the samples; and counted instructions and calls. */
#ifndef LP_REPORT_FUNCTIONS_H
#define LP_REPORT_FUNCTIONS_H

#include "src/model/model.h"

struct lp_function_total {
    uint32_t function;
    uint64_t self_ns, total_ns; /* a recursive function counts once in its total */
    uint64_t estimated_ns;      /* the part of `self_ns` in which its frame was an estimate */
    uint64_t self_instructions, total_instructions, calls;
};

struct lp_stack_total {
    uint64_t cpu_ns, estimated_ns;
    uint64_t instructions; /* such stacks have no lines; at stack 0, those whose stack is unknown */
    uint64_t calls;        /* of the innermost function */
    uint64_t unsampled_ns; /* of the coroutines with this body; at stack 0, outside them */
};

struct lp_functions {
    struct lp_observer observer;
    struct lp_names *names;
    LP_ARRAY(struct lp_stack_total) stacks; /* by stack */
    uint64_t samples, torn, unjoined, estimated, cpu_ns, instructions, calls;
    LP_ARRAY(struct lp_function_total)
    functions; /* after the finish; by own instructions or time */
};

void lp_functions_init(struct lp_functions *functions, struct lp_model *model);
void lp_functions_free(struct lp_functions *functions);

/* Makes `functions` from the samples so far, as the finish does. To go on, restart. */
void lp_functions_rank(struct lp_functions *functions);

/* Forgets the samples so far. */
void lp_functions_restart(struct lp_functions *functions);

#endif
