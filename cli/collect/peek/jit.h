/* jit.h: looks at what LuaJIT's compiler has failed at, and whether it has flushed its traces.
 *
 * While a state runs, its aborts are told again every second, so that any part of a recording has
 * them.
 */
#ifndef LP_COLLECT_PEEK_JIT_H
#define LP_COLLECT_PEEK_JIT_H

#include "cli/collect/peek/peek.h"

#define LP_JIT_TOLD 4096

/* Start it zeroed. */
struct lp_jit_watch {
    uint64_t looked_at, next_look;
    uint64_t told[LP_JIT_TOLD]; /* hashes of what has been told in this second */
};

/* Looks at the states that were sampled since their last look, if a look is due. */
void lp_jit_look(struct lp_jit_watch *watch, struct lp_peek *peek);

#endif
