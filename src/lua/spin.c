#include "src/lua/spin.h"

#include "src/lua/function.h"

#define WINDOW 8192 /* instructions that are looked at */

struct instruction {
    enum { PLAIN, LEAVES, JUMP, FOR_LOOP } kind; /* a call or a return leaves */
    int64_t distance;                            /* from the next instruction */
};

static struct instruction decode_51(uint32_t code) {
    unsigned op = code & 63;
    if (op == 22 || op == 31)
        return (struct instruction){op == 22 ? JUMP : FOR_LOOP, (int64_t)(code >> 14) - 0x1ffff};
    return (struct instruction){(op >= 28 && op <= 30) || op == 33 ? LEAVES : PLAIN, 0};
}

static struct instruction decode_54(uint32_t code) {
    unsigned op = code & 127;
    if (op == 56) return (struct instruction){JUMP, (int64_t)(code >> 7) - 0xffffff};
    if (op == 73) return (struct instruction){FOR_LOOP, -(int64_t)(code >> 15)};
    return (struct instruction){(op >= 68 && op <= 72) || op == 76 ? LEAVES : PLAIN, 0};
}

static struct instruction decode_jit(uint32_t code) {
    unsigned op = code & 255;
    int64_t distance = (int64_t)(code >> 16) - 0x8000;
    if (op == 50 || op == 88) return (struct instruction){JUMP, distance};
    if (op == 79 || op == 80) return (struct instruction){FOR_LOOP, distance};
    return (struct instruction){(op >= 65 && op <= 69) || (op >= 73 && op <= 76) ? LEAVES : PLAIN,
                                0};
}

static struct instruction decode(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                 const struct lp_lua_function *function, int64_t at) {
    uint32_t code = (uint32_t)lp_peek(memory, function->code + 4 * (uint64_t)at, 4);
    if (layout->family == LP_LUA_JIT) return decode_jit(code);
    return layout->family == LP_LUA_51 ? decode_51(code) : decode_54(code);
}

/* Any jump is taken to be conditional. A `for` loop has an end, so any other loop is preferred.
 * With `from` at -1 the frame may be anywhere. Returns the loop's first instruction, or -1. */
static int64_t find_loop(const struct lp_lua_layout *layout, struct lp_memory *memory,
                         const struct lp_lua_function *function, int64_t from) {
    bool reached[WINDOW + 1] = {true};
    int64_t first = from + 1, counted = -1;
    int64_t left_at =
        from >= 0 && decode(layout, memory, function, from).kind == LEAVES ? from : -1;
    for (int64_t at = first; at < function->code_size && at - first < WINDOW; at++) {
        if (from >= 0 && !reached[at - first]) continue;
        struct instruction instruction = decode(layout, memory, function, at);
        int64_t target = at + 1 + instruction.distance;
        if (instruction.kind == LEAVES && from < 0) left_at = at;
        if (instruction.kind != LEAVES) reached[at - first + 1] = true;
        if (target > at && target - first < WINDOW) reached[target - first] = true;
        if (target > at || target <= left_at) continue;
        if (instruction.kind == JUMP) return target;
        if (counted < 0) counted = target;
    }
    return counted;
}

uint64_t lp_lua_silent_loop(const struct lp_lua_layout *layout, struct lp_memory *memory,
                            struct lp_lua_frame frame) {
    struct lp_lua_function function;
    if (frame.kind != LP_FRAME_LUA || layout->family == LP_LUA_52 || layout->family == LP_LUA_53 ||
        !lp_lua_function(layout, memory, frame.function, &function))
        return 0;
    int64_t from = lp_lua_position(&function, frame.pc);
    bool has_begun = frame.pc != function.code; /* else `from` is still to come */
    int64_t loop = find_loop(layout, memory, &function, has_begun ? from : -1);
    return loop >= 0 && (loop > from || !has_begun) ? function.code + 4 * (uint64_t)(loop + 1) : 0;
}
