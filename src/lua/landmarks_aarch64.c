/* landmarks_aarch64.c: see landmarks.h. It knows only the instructions that LuaJIT emits. */
#include "src/lua/landmarks.h"

#include <string.h>

#include "src/arch/aarch64_decode.h"

#define ZERO 31 /* as a register; as the base of an address it is the stack pointer */

/* The call of the collector has no instruction in the IR. LuaJIT marks it by following it with an
 * `orr` that does nothing, or with `cbnz w0`. */
static bool calls_collector(uint32_t next) {
    return next == 0xaa1e03de || next == 0xaa1f03ff || next == 0xaa1e03fe ||
           (next & 0xff00001f) == 0x35000000;
}

/* A multiplication that is fused with a sum has no instruction of its own in the IR. */
static enum lp_landmark in_floating_point(uint32_t word) {
    static const uint8_t of_two[] = {LP_MARK_MULTIPLY, LP_MARK_DIVIDE, LP_MARK_ADD,
                                     LP_MARK_SUBTRACT};
    unsigned of_one = lp_a64_field(word, 15, 6);
    if (word >> 24 == 0x1f) return lp_a64_field(word, 15, 1) ? LP_MARK_SUBTRACT : LP_MARK_ADD;
    if ((word & 0xff20cc00) == 0x1e200800) return of_two[lp_a64_field(word, 12, 2)];
    bool rounds = of_one == 3 /* fsqrt */ || of_one >> 3 == 1 /* frint */;
    return (word & 0xff207c00) == 0x1e204000 && rounds ? LP_MARK_ROUND : LP_MARK_NONE;
}

/* A comparison sets no register, and a move is an `orr` with zero. */
static enum lp_landmark in_integers(uint32_t word) {
    unsigned group = lp_a64_field(word, 23, 6);
    bool is_logical = group == 0x24 || group >> 1 == 0x0a;
    if (lp_a64_destination(word) == ZERO || (is_logical && lp_a64_source(word) == ZERO))
        return LP_MARK_NONE;
    if (group == 0x22 || group >> 1 == 0x0b || group >> 1 == 0x1b) return LP_MARK_SUM;
    bool shifts = group >> 1 == 0x13 || (word & 0x7fe0f000) == 0x1ac02000;
    return is_logical || shifts ? LP_MARK_BITS : LP_MARK_NONE;
}

/* A guard leaves the trace, for an exit's stub or for another trace. */
enum lp_landmark lp_landmark_in(const uint8_t *bytes, uint32_t *offset, uint32_t size) {
    uint32_t words[2], at = *offset;
    memcpy(words, bytes, sizeof words);
    uint32_t word = words[0];
    *offset += LP_A64_SIZE;
    if (lp_a64_is_call(word) || lp_a64_is_indirect_call(word))
        return calls_collector(words[1]) ? LP_MARK_NONE : LP_MARK_CALL;
    if (lp_a64_conditional_bits(word))
        return lp_a64_target(word, at) >= size ? LP_MARK_GUARD : LP_MARK_NONE;
    if (lp_a64_moves_one(word) || lp_a64_moves_pair(word))
        return lp_a64_loads(word) || lp_a64_source(word) == ZERO ? LP_MARK_NONE : LP_MARK_STORE;
    return lp_a64_is_arithmetic(word) ? in_integers(word) : in_floating_point(word);
}
