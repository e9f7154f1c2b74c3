/* trace_path.h: which bytecode an instruction of a trace's IR was made from.
 *
 * A snapshot gives the frames where its stretch of the IR starts, but the stretch may call and
 * leave whole functions. So the bytecode is followed from that snapshot to the next, into the
 * functions that the trace holds as constants. Where it branches, the path that best matches the
 * IR is taken.
 */
#ifndef LP_LUA_TRACE_PATH_H
#define LP_LUA_TRACE_PATH_H

#include "src/lua/alignment.h"
#include "src/lua/trace_ir.h"

#define LP_MAX_PATH_DEPTH 16

struct lp_path_frame {
    struct lp_trace_function function;
    uint64_t pc; /* of the next instruction */
    uint32_t base;
};

struct lp_path_stack {
    struct lp_path_frame frames[LP_MAX_PATH_DEPTH]; /* outermost first */
    unsigned depth;
    bool replaces_base;
};

struct lp_path_query {
    uint32_t snapshot, ref; /* the ref is in that snapshot's stretch, and not in a loop's copy */
    bool allocates;
};

/* Returns false if the snapshot makes no sense, and clears `exact` in doubt. `alignment` is room
 * to work in. */
bool lp_trace_stack_at(struct lp_trace_view view, struct lp_path_query query,
                       struct lp_alignment *alignment, struct lp_path_stack *stack, bool *exact);

#endif
