/* trace_callees.h: which function a trace has inlined for a call, or for a metamethod.
 *
 * Each is among the trace's constants. Most come with a check in the IR, which shows where the
 * value was loaded from, and the checks are in the order of the calls.
 */
#ifndef LP_LUA_TRACE_CALLEES_H
#define LP_LUA_TRACE_CALLEES_H

#include "src/lua/trace_ir.h"

#define LP_MAX_FFI_OPERATORS 4

/* Where a slot's value came from: one of these, over a slot's number, a closure or a key. */
enum lp_origin_of_value { LP_VALUE_UNKNOWN, LP_VALUE_IN_SLOT, LP_VALUE_CLOSURE, LP_VALUE_FIELD };
#define LP_ORIGIN_SHIFT 56

static inline uint64_t lp_traced_value(enum lp_origin_of_value origin, uint64_t what) {
    return what ? (uint64_t)origin << LP_ORIGIN_SHIFT | what : 0;
}

/* The callees in the stretch of one snapshot. */
struct lp_callees {
    struct lp_trace_view view;
    const struct lp_snapshot *snapshot;
    uint32_t next_check; /* the ref from which the checks are unused */
    bool has_metamethods;
    /* Closures that may be the operators of an ffi.metatype, which a trace does not check. */
    uint64_t ffi_operators[LP_MAX_FFI_OPERATORS];
    unsigned ffi_operator_count;
};

struct lp_callees lp_callees_of(struct lp_trace_view view, const struct lp_snapshot *snapshot);

/* The value of an upvalue of `function`, if that is a function. */
uint64_t lp_traced_upvalue(struct lp_trace_view view, struct lp_trace_function function,
                           uint64_t index);

/* What the function with `code` runs by calling `value`; all 0 if unknown. Uses up its check. */
struct lp_trace_function lp_take_callee(struct lp_callees *callees, uint64_t code, uint64_t value);

/* The Lua function that a bytecode could call as a metamethod; all 0 if there is none. If it does,
 * `next_check` is to become `after`. */
struct lp_trace_function lp_find_metamethod(const struct lp_callees *callees, uint32_t op,
                                            uint32_t *after);

#endif
