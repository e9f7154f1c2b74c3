#include "src/lua/trace_callees.h"

#include "src/lua/bytecode.h"

#define FIRST_FFI_BUILTIN 150 /* the FFI's builtins come after those of all other libraries */

/* The three letters after "__", if the value is a Lua function from a metatable; else 0. */
static uint32_t metamethod_of(struct lp_trace_view view, struct lp_trace_function callee,
                              uint32_t value) {
    struct lp_memory *memory = view.traces->memory;
    uint64_t key = callee.code ? lp_ir_key(view, lp_ir_at(view, value)) : 0;
    uint64_t text = lp_lua_text(view.traces->layout, memory, key);
    return text && lp_peek(memory, text, 2) == ('_' << 8 | '_') ? lp_peek(memory, text + 2, 3) : 0;
}

/* Constants are added downwards as the trace meets them. This gives the next object after `*ref`,
 * or 0. */
static uint64_t next_object(struct lp_trace_view view, uint32_t *ref) {
    while (--*ref >= view.trace->first_constant) {
        struct lp_ir ir = lp_ir_at(view, *ref);
        /* The upper half of a wide constant may have the same opcode, but hardly these zeros. */
        bool is_whole = view.traces->layout->reference == 4 || (!ir.left && !ir.right);
        if (ir.op == LP_IR_KGC && is_whole) return lp_ir_object(view, *ref);
    }
    return 0;
}

static bool is_ffi_builtin(struct lp_trace_view view, uint64_t object) {
    struct lp_lua_frame frame = lp_jit_function(view.traces->layout, view.traces->memory, object);
    return frame.kind == LP_FRAME_C && frame.function - FIRST_FFI_BUILTIN <= UINT8_MAX;
}

static bool is_checked(struct lp_trace_view view, uint32_t constant) {
    for (uint32_t ref = LP_IR_FIRST; ref < view.trace->end; ref++) {
        struct lp_ir ir = lp_ir_at(view, ref);
        if (ir.op == LP_IR_EQ && ir.right == constant) return true;
    }
    return false;
}

/* An operator of a C type is a builtin, which hands over to the program's function. */
static void find_ffi_operators(struct lp_callees *callees) {
    struct lp_trace_view view = callees->view;
    uint32_t ref = LP_IR_FIRST - 1;
    bool follows_builtin = false;
    for (uint64_t object; callees->ffi_operator_count < LP_MAX_FFI_OPERATORS &&
                          (object = next_object(view, &ref));) {
        if (follows_builtin && lp_trace_closure(view, object).code && !is_checked(view, ref))
            callees->ffi_operators[callees->ffi_operator_count++] = object;
        follows_builtin = is_ffi_builtin(view, object);
    }
}

/* A method of a C type is met right after its name, or after the builtin that looks it up. */
static struct lp_trace_function ffi_method(struct lp_trace_view view, uint64_t key) {
    uint32_t ref = LP_IR_FIRST - 1;
    uint64_t object;
    while ((object = next_object(view, &ref)) && object != key) continue;
    if (object) object = next_object(view, &ref);
    if (object && is_ffi_builtin(view, object)) object = next_object(view, &ref);
    struct lp_trace_function method = lp_trace_closure(view, object);
    return method.code && !is_checked(view, ref) ? method : (struct lp_trace_function){0};
}

struct lp_callees lp_callees_of(struct lp_trace_view view, const struct lp_snapshot *snapshot) {
    struct lp_callees callees = {view, snapshot, snapshot->ref};
    for (uint32_t ref = LP_IR_FIRST, checked = 0; ref < snapshot->end; ref++) {
        struct lp_trace_function callee = lp_ir_callee(view, ref, &checked);
        callees.has_metamethods |= metamethod_of(view, callee, checked) != 0;
    }
    find_ffi_operators(&callees);
    return callees;
}

/* A function in an upvalue that never changes is inlined with no check. */
uint64_t lp_traced_upvalue(struct lp_trace_view view, struct lp_trace_function function,
                           uint64_t index) {
    const struct lp_lua_layout *layout = view.traces->layout;
    struct lp_memory *memory = view.traces->memory;
    if (!function.closure || function.is_stand_in) return 0;
    uint64_t upvalue = lp_lua_reference(
        layout, memory, function.closure + layout->closure + (index + 1) * layout->reference);
    uint64_t value = lp_lua_reference(layout, memory, upvalue + UINT64_C(4) * layout->reference);
    return lp_traced_value(LP_VALUE_CLOSURE,
                           lp_lua_object_in(layout, memory, value, LP_T_FUNCTION, LP_JIT_FUNCTION));
}

static uint64_t content_of(uint64_t value) {
    return value & ((UINT64_C(1) << LP_ORIGIN_SHIFT) - 1);
}

static bool is_value(const struct lp_callees *callees, uint64_t value, uint32_t ref) {
    struct lp_ir ir = lp_ir_at(callees->view, ref);
    if (value >> LP_ORIGIN_SHIFT == LP_VALUE_FIELD)
        return lp_ir_key(callees->view, ir) == content_of(value);
    uint32_t held = lp_snapshot_slot(callees->view, callees->snapshot, content_of(value));
    return held ? held == ref : ir.op == LP_IR_SLOAD && ir.left == content_of(value);
}

/* The first unused check of `value`, or else the last used one: a trace checks a value once. */
static struct lp_trace_function take_check_of(struct lp_callees *callees, uint64_t value) {
    struct lp_trace_function found = {0};
    for (uint32_t ref = LP_IR_FIRST, checked = 0; ref < callees->snapshot->end; ref++) {
        struct lp_trace_function callee = lp_ir_callee(callees->view, ref, &checked);
        if (!callee.closure || !is_value(callees, value, checked)) continue;
        found = callee;
        if (ref < callees->next_check) continue;
        callees->next_check = ref + 1;
        break;
    }
    return found;
}

/* Passes over a check of the running function itself, which comes before the use of an upvalue.
 * With `wanted`, it takes no other. */
static struct lp_trace_function take_next_check(struct lp_callees *callees, uint64_t code,
                                                struct lp_trace_function wanted) {
    struct lp_trace_view view = callees->view;
    for (uint32_t ref = callees->next_check, checked = 0; ref < callees->snapshot->end; ref++) {
        struct lp_trace_function callee = lp_ir_callee(view, ref, &checked);
        if (!callee.closure || (callee.code == code && lp_ir_at(view, checked).op == LP_IR_SLOAD))
            continue;
        if (wanted.closure && lp_trace_identity(callee) != lp_trace_identity(wanted)) break;
        callees->next_check = ref + 1;
        return wanted.closure ? wanted : callee;
    }
    return wanted;
}

struct lp_trace_function lp_take_callee(struct lp_callees *callees, uint64_t code, uint64_t value) {
    struct lp_trace_view view = callees->view;
    enum lp_origin_of_value origin = value >> LP_ORIGIN_SHIFT;
    uint64_t closure = origin == LP_VALUE_CLOSURE ? content_of(value) : 0;
    if (origin == LP_VALUE_IN_SLOT)
        closure = lp_ir_object(view, lp_snapshot_slot(view, callees->snapshot, content_of(value)));
    struct lp_trace_function callee = lp_trace_closure(view, closure);
    if (callee.closure || !value || origin == LP_VALUE_CLOSURE)
        return take_next_check(callees, code, callee);
    callee = take_check_of(callees, value);
    if (!callee.closure && origin == LP_VALUE_FIELD) callee = ffi_method(view, content_of(value));
    return callee.closure ? callee : take_next_check(callees, code, callee);
}

static const char *metamethod_for(uint32_t op) {
    static const char arithmetic[][4] = {"add", "sub", "mul", "div", "mod"};
    if (op >= LP_BC_ADDVN && op < LP_BC_POW) return arithmetic[(op - LP_BC_ADDVN) % 5];
    if (op == LP_BC_GSET || (op >= LP_BC_TSETV && op < LP_BC_TSETM)) return "new";
    if (op >= LP_BC_GGET && op < LP_BC_TGETR) return "ind";
    if (op == LP_BC_UNM || op == LP_BC_LEN) return op == LP_BC_UNM ? "unm" : "len";
    return op == LP_BC_POW ? "pow" : op == LP_BC_CAT ? "con" : NULL;
}

struct lp_trace_function lp_find_metamethod(const struct lp_callees *callees, uint32_t op,
                                            uint32_t *after) {
    const char *name = callees->has_metamethods ? metamethod_for(op) : NULL;
    struct lp_trace_function found = {0};
    *after = callees->next_check;
    for (uint32_t ref = LP_IR_FIRST, checked = 0; name && ref < callees->snapshot->end; ref++) {
        struct lp_trace_function callee = lp_ir_callee(callees->view, ref, &checked);
        if (metamethod_of(callees->view, callee, checked) != lp_peek(NULL, (uintptr_t)name, 3))
            continue;
        found = callee;
        if (ref < callees->next_check) continue;
        *after = ref + 1;
        break;
    }
    return found;
}
