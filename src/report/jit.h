/* jit.h: what LuaJIT ran compiled and interpreted, and why code stayed interpreted. */
#ifndef LP_REPORT_JIT_H
#define LP_REPORT_JIT_H

#include "src/model/model.h"

struct lp_jit_time {
    uint64_t compiled_ns, interpreted_ns;
};

struct lp_jit_abort {
    uint32_t function;
    int32_t line;
    uint32_t reason;         /* enum lp_abort_reason */
    struct lp_jit_time time; /* of the function, with the builtins that it calls */
};

/* At the finish `aborts` has those that cost interpreted time, the largest first. */
struct lp_jit {
    struct lp_observer observer;
    struct lp_jit_time time;
    LP_ARRAY(struct lp_jit_time) stacks;
    LP_ARRAY(struct lp_jit_time) functions; /* after the finish: their own time, by function */
    LP_ARRAY(struct lp_jit_abort) aborts;
    struct lp_map index; /* a function and the start of a trace, to a place in `aborts` plus 1 */
    uint64_t flushes;
};

void lp_jit_init(struct lp_jit *jit, struct lp_model *model);
void lp_jit_free(struct lp_jit *jit);

struct lp_jit_time lp_jit_time_of(const struct lp_jit *jit, uint32_t function);

/* It follows the name of a function: "makes a closure, which LuaJIT cannot compile". */
const char *lp_abort_text(uint32_t reason);

/* A line each, for the caller to free; NULL if there is nothing worth a line. `cpu_ns` is all of
 * the recording's. */
char *lp_jit_share_text(const struct lp_jit *jit, uint64_t cpu_ns);
char *lp_jit_abort_text(const struct lp_jit *jit, uint64_t cpu_ns);

#endif
