#include "src/lua/function.h"

#define MAX_CODE_SIZE (1 << 26)
#define MAX_LINE_DELTAS 256 /* 5.4 and later store an absolute line at least this often */

static int32_t count(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t proto,
                     int field) {
    return lp_peek_int(memory, proto + layout->proto[field]);
}

static uint64_t pointer(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        uint64_t proto, int field) {
    return lp_lua_reference(layout, memory, proto + layout->proto[field]);
}

static bool ends_in_return(const struct lp_lua_layout *layout, struct lp_memory *memory,
                           const struct lp_lua_function *function) {
    uint64_t last = lp_peek(memory, function->code + (function->code_size - 1) * UINT64_C(4), 1);
    const struct lp_puc_opcodes *codes = &lp_lua_traits_of(layout)->opcodes;
    uint64_t op = last & ((1u << codes->bits) - 1);
    return op >= codes->first_return && op <= codes->last_return;
}

static bool read_puc(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t closure,
                     struct lp_lua_function *function) {
    uint64_t proto = function->proto = lp_peek(memory, closure + layout->closure, 8);
    unsigned type = lp_lua_object_type(layout, memory, proto);
    if (type != 9 && type != 10) return false;
    function->code = pointer(layout, memory, proto, LP_P_CODE);
    function->code_size = (uint32_t)count(layout, memory, proto, LP_P_CODE_SIZE);
    function->defined = count(layout, memory, proto, LP_P_DEFINED);
    function->last_defined = count(layout, memory, proto, LP_P_LAST_DEFINED);
    function->shape = count(layout, memory, proto, LP_P_CHILD_COUNT) > 0;
    uint32_t lines = (uint32_t)count(layout, memory, proto, LP_P_LINE_COUNT);
    if (function->code_size - 1 >= MAX_CODE_SIZE || (lines && lines != function->code_size))
        return false;
    /* PUC Lua never rewrites its code, so the first instructions can serve as a fingerprint. */
    uint64_t hash = 0;
    for (uint64_t i = 0; i < function->code_size && i < 16; i++)
        hash = lp_mix(hash, lp_peek(memory, function->code + 4 * i, 4));
    function->shape |= (uint32_t)hash << 1;
    return ends_in_return(layout, memory, function);
}

static bool read_jit(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t closure,
                     struct lp_lua_function *function) {
    function->code = lp_lua_reference(layout, memory, closure + layout->closure);
    uint64_t proto = function->proto = function->code - layout->proto[LP_P_CODE];
    if (lp_lua_object_type(layout, memory, proto) != LP_JIT_PROTO) return false;
    function->code_size = (uint32_t)count(layout, memory, proto, LP_P_CODE_SIZE);
    function->defined = count(layout, memory, proto, LP_P_DEFINED);
    if (function->defined < 0) function->defined = 0; /* a builtin written in Lua */
    function->last_defined = (int32_t)((uint32_t)function->defined +
                                       (uint32_t)count(layout, memory, proto, LP_P_LAST_DEFINED));
    uint64_t parameters_and_slots = lp_peek(memory, proto + layout->reference + 2, 2);
    uint64_t constants = (uint32_t)count(layout, memory, proto, LP_P_CONSTANT_COUNT);
    function->shape = (count(layout, memory, proto, LP_P_CHILD_COUNT) & 1) |
                      (uint32_t)lp_mix(parameters_and_slots, constants << 16) << 1;
    return function->code_size - 1 < MAX_CODE_SIZE;
}

bool lp_lua_function(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t closure,
                     struct lp_lua_function *function) {
    if (!(lp_lua_is_jit(layout) ? read_jit : read_puc)(layout, memory, closure, function))
        return false;
    function->shape ^= (uint32_t)lp_mix(function->code_size, (uint64_t)function->last_defined << 32)
                       << 1;
    function->source = pointer(layout, memory, function->proto, LP_P_SOURCE);
    return function->defined >= 0 && function->last_defined >= function->defined &&
           (!function->source ||
            lp_lua_object_type(layout, memory, function->source) == LP_T_STRING);
}

int32_t lp_lua_position(const struct lp_lua_function *function, uint64_t pc) {
    uint64_t offset = pc - function->code;
    if (offset % 4 || offset / 4 > function->code_size) return -1;
    return offset ? (int32_t)(offset / 4 - 1) : 0;
}

/* 5.4 and later: a signed byte for each instruction, counted from the last {position, line}. */
static int32_t relative_line(const struct lp_lua_layout *layout, struct lp_memory *memory,
                             const struct lp_lua_function *function, uint64_t deltas,
                             int32_t position) {
    uint64_t anchors = pointer(layout, memory, function->proto, LP_P_ANCHORS);
    int64_t low = 0, high = count(layout, memory, function->proto, LP_P_ANCHOR_COUNT);
    int64_t from = -1, line = function->defined;
    while (low < high) {
        uint64_t middle = (uint64_t)(low + high) / 2;
        int32_t at = lp_peek_int(memory, anchors + 8 * middle);
        if (at > position) {
            high = (int64_t)middle;
        } else {
            low = (int64_t)middle + 1;
            from = at;
            line = lp_peek_int(memory, anchors + 8 * middle + 4);
        }
    }
    int8_t steps[MAX_LINE_DELTAS];
    size_t length = (size_t)(position - from);
    if (length > sizeof steps ||
        (length && !memory->read(memory, deltas + (uint64_t)(from + 1), steps, length)))
        return 0;
    for (size_t i = 0; i < length; i++) line += steps[i];
    return (int32_t)line;
}

static int32_t jit_line(struct lp_memory *memory, const struct lp_lua_function *function,
                        uint64_t lines, int32_t position) {
    int32_t span = function->last_defined - function->defined;
    size_t width = span < 256 ? 1 : span < 65536 ? 2 : 4;
    if (position == 0) return function->defined; /* the function's header */
    return (int32_t)((uint64_t)function->defined +
                     lp_peek(memory, lines + width * (uint64_t)(position - 1), width));
}

int32_t lp_lua_line(const struct lp_lua_layout *layout, struct lp_memory *memory,
                    const struct lp_lua_function *function, int32_t position) {
    uint64_t lines = pointer(layout, memory, function->proto, LP_P_LINES);
    if (!lines || position < 0) return 0;
    int32_t line;
    if (lp_lua_is_jit(layout))
        line = jit_line(memory, function, lines, position);
    else if (layout->proto[LP_P_ANCHORS])
        line = relative_line(layout, memory, function, lines, position);
    else
        line = lp_peek_int(memory, lines + 4 * (uint64_t)position);
    return line > 0 ? line : 0;
}

uint64_t lp_lua_text(const struct lp_lua_layout *layout, struct lp_memory *memory,
                     uint64_t string) {
    if (!string || lp_lua_object_type(layout, memory, string) != LP_T_STRING) return 0;
    uint64_t text = string + layout->string[LP_STR_TEXT];
    bool is_long = lp_lua_traits_of(layout)->long_string_is_indirect &&
                   lp_peek(memory, string + 8, 1) != LP_T_STRING;
    return is_long ? lp_peek(memory, text, 8) : text;
}
