#include "src/lua/jumps.h"

#define REACH 2048 /* instructions */

enum { JIT_ISNEXT = 72, JIT_FORI = 77, JIT_ITERL = 82, JIT_IITERL = 83 };

/* Each gives how far a jump goes from the instruction after it, or 0 for any other instruction. */

static int32_t distance_in_6_bits(const struct lp_puc_opcodes *codes, uint32_t word) {
    uint32_t op = word & 63;
    bool jumps = op == codes->jump || (codes->for_loop && op - codes->for_loop <= 1);
    return jumps ? (int32_t)(word >> 14) - 0x1ffff : 0;
}

/* The call of an iterator lies between the opcodes that prepare and that repeat its loop. */
static int32_t distance_in_7_bits(const struct lp_puc_opcodes *codes, uint32_t word) {
    uint32_t op = word & 127;
    if (op == codes->jump) return (int32_t)(word >> 7) - 0xffffff;
    if (op == codes->for_loop || op - 1 == codes->call_iterator) return -(int32_t)(word >> 15);
    return op + 1 == codes->call_iterator ? (int32_t)(word >> 15) : 0;
}

static int32_t distance_in_jit(uint32_t word) {
    uint32_t op = word & 255;
    bool jumps = op == LP_BC_JMP || op == LP_BC_UCLO || op == JIT_ISNEXT || op == JIT_ITERL ||
                 op == JIT_IITERL || (op >= JIT_FORI && op <= LP_BC_IFORL);
    return jumps ? (int32_t)(word >> 16) - 0x8000 : 0;
}

bool lp_is_jump_target(const struct lp_bytecode *code, int32_t position) {
    const struct lp_puc_opcodes *codes = &lp_lua_traits_of(code->layout)->opcodes;
    for (int32_t at = position > REACH ? position - REACH : 0;
         at < position + REACH && (uint32_t)at < code->function.code_size; at++) {
        uint32_t word = lp_code_word(code, at);
        int32_t distance = lp_lua_is_jit(code->layout) ? distance_in_jit(word)
                           : codes->bits == 7          ? distance_in_7_bits(codes, word)
                                                       : distance_in_6_bits(codes, word);
        if (distance && at + 1 + distance == position) return true;
    }
    return false;
}
