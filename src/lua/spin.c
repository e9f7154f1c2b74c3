#include "src/lua/spin.h"

#include "src/lua/bytecode.h"

#define WINDOW 8192 /* instructions that are looked at */

struct instruction {
    enum { PLAIN, LEAVES, JUMP, FOR_LOOP } kind; /* a call or a return leaves */
    int64_t distance;                            /* from the next instruction */
};

static struct instruction decode_puc(const struct lp_puc_opcodes *codes, uint32_t code) {
    unsigned op = code & ((1u << codes->bits) - 1);
    int64_t biased = (int64_t)(code >> 14) - 0x1ffff; /* any distance, with 6 bits of opcode */
    if (op == codes->jump)
        return (struct instruction){JUMP,
                                    codes->bits == 6 ? biased : (int64_t)(code >> 7) - 0xffffff};
    if (op == codes->for_loop)
        return (struct instruction){FOR_LOOP, codes->bits == 6 ? biased : -(int64_t)(code >> 15)};
    bool leaves = op == codes->call || op == codes->tail_call || op == codes->call_iterator ||
                  (op >= codes->first_return && op <= codes->last_return);
    return (struct instruction){leaves ? LEAVES : PLAIN, 0};
}

static struct instruction decode_jit(uint32_t code) {
    unsigned op = code & 255;
    int64_t distance = (int64_t)(code >> 16) - 0x8000;
    if (op == LP_BC_UCLO || op == LP_BC_JMP) return (struct instruction){JUMP, distance};
    if (op == LP_BC_FORL || op == LP_BC_IFORL) return (struct instruction){FOR_LOOP, distance};
    bool leaves =
        (op >= LP_BC_CALLM && op <= LP_BC_ITERC) || (op >= LP_BC_RETM && op <= LP_BC_RET1);
    return (struct instruction){leaves ? LEAVES : PLAIN, 0};
}

static struct instruction decode(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                 const struct lp_lua_function *function, int64_t at) {
    uint32_t code = (uint32_t)lp_peek(memory, function->code + 4 * (uint64_t)at, 4);
    return lp_lua_is_jit(layout) ? decode_jit(code)
                                 : decode_puc(&lp_lua_traits_of(layout)->opcodes, code);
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
    if (frame.kind != LP_FRAME_LUA || !lp_lua_function(layout, memory, frame.function, &function))
        return 0;
    int64_t from = lp_lua_position(&function, frame.pc);
    bool has_begun = frame.pc != function.code; /* else `from` is still to come */
    int64_t loop = find_loop(layout, memory, &function, has_begun ? from : -1);
    if (lp_lua_traits_of(layout)->stores_every_pc && loop != from + has_begun) return 0;
    return loop >= 0 && (loop > from || !has_begun) ? function.code + 4 * (uint64_t)(loop + 1) : 0;
}
