/* tip.h: the two halves of a CPU sample, which the merge joins.
 *
 * A capture is the kernel's copy of a thread's registers and C stack. It is taken at a fair moment,
 * but tells only the tip of the Lua stack: the function that ran, and the machine code above it. A
 * reading is a whole Lua stack, read from outside at another moment. It supplies the callers.
 */
#ifndef LP_COLLECT_QUEUE_TIP_H
#define LP_COLLECT_QUEUE_TIP_H

#include <stdbool.h>
#include <stdint.h>

#include "src/wire/calls.h"

_Static_assert(LP_CALL_COUNT <= UINT8_MAX, "a call fits a byte");

#define LP_SOME_C_FUNCTION UINT16_MAX

enum lp_tip_kind {
    LP_TIP_IN_LUA,
    LP_TIP_IN_HOST, /* no Lua function was on the C stack */
    LP_TIP_UNKNOWN,
    LP_TIP_MISSED /* the kernel took no capture, because the thread was in the kernel */
};

struct lp_tip {
    enum lp_tip_kind kind;
    /* A stack of the innermost Lua function and of those inlined in it; 0 if that is not known. */
    uint32_t frames;
    bool has_line, is_in_trace;
    uint16_t callee;          /* the number of the C function that ran, LP_SOME_C_FUNCTION, or 0 */
    uint32_t callee_function; /* its id in the names, if that is known */
    uint32_t remark;          /* a function that ends the Lua stack, such as the collector; or 0 */
    uint32_t native_count;
    uint32_t natives[]; /* functions, outermost first */
};

/* What the item of a reading has as its `global`. */
union lp_reading_facts {
    struct {
        uint16_t callee;       /* the number of the C function that is innermost, or 0 */
        uint8_t call;          /* the enum lp_call that the thread was in */
        bool has_a_frame : 1;  /* as in struct lp_known_c_function */
        bool is_no_sample : 1; /* the thread's samples come from captures */
        bool is_unfair : 1;    /* see cli/collect/peek/fairness.h */
    };
    uint32_t bits;
};

#endif
