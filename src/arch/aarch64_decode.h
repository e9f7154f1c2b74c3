/* aarch64_decode.h: the fields of an instruction, and the kinds that several files look for. */
#ifndef LP_ARCH_AARCH64_DECODE_H
#define LP_ARCH_AARCH64_DECODE_H

#include <stdbool.h>
#include <stdint.h>

#define LP_A64_SIZE 4
#define LP_A64_SVC UINT32_C(0xd4000001)

static inline unsigned lp_a64_field(uint32_t word, unsigned lowest, unsigned bits) {
    return word >> lowest & ((1u << bits) - 1);
}

static inline int64_t lp_a64_signed_field(uint32_t word, unsigned lowest, unsigned bits) {
    return (int32_t)(word << (32 - lowest - bits)) >> (32 - bits);
}

/* The register that most instructions set, and the first that they read. */
static inline unsigned lp_a64_destination(uint32_t word) {
    return lp_a64_field(word, 0, 5);
}

static inline unsigned lp_a64_source(uint32_t word) {
    return lp_a64_field(word, 5, 5);
}

/* b */
static inline bool lp_a64_is_jump(uint32_t word) {
    return word >> 26 == 0x05;
}

/* bl */
static inline bool lp_a64_is_call(uint32_t word) {
    return word >> 26 == 0x25;
}

/* br, blr, ret, and their forms that authenticate. */
static inline bool lp_a64_is_indirect(uint32_t word) {
    return word >> 25 == 0x6b;
}

static inline bool lp_a64_is_indirect_call(uint32_t word) {
    return lp_a64_is_indirect(word) && lp_a64_field(word, 21, 3) == 1;
}

static inline bool lp_a64_is_adrp(uint32_t word) {
    return (word & 0x9f000000) == 0x90000000;
}

/* mov, of a constant of 16 bits into either half or all of a register. */
static inline bool lp_a64_sets_constant(uint32_t word) {
    return (word & 0x7fe00000) == 0x52800000;
}

static inline unsigned lp_a64_constant(uint32_t word) {
    return lp_a64_field(word, 5, 16);
}

/* The bits that b.cond, cbz, tbz and their opposites have for a distance, from bit 5 on; else 0. */
static inline unsigned lp_a64_conditional_bits(uint32_t word) {
    if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) return 19;
    return (word & 0x7e000000) == 0x36000000 ? 14 : 0;
}

/* Where a direct branch or call at `address` leads; 0 for any other instruction. */
static inline uint64_t lp_a64_target(uint32_t word, uint64_t address) {
    unsigned bits = lp_a64_conditional_bits(word);
    if (bits) return address + (uint64_t)lp_a64_signed_field(word, 5, bits) * LP_A64_SIZE;
    if (!lp_a64_is_jump(word) && !lp_a64_is_call(word)) return 0;
    return address + (uint64_t)lp_a64_signed_field(word, 0, 26) * LP_A64_SIZE;
}

/* Integer work, on constants or on registers. */
static inline bool lp_a64_is_arithmetic(uint32_t word) {
    return (word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000;
}

/* A load or a store of one register, or of a pair, at an address that is in registers. */
static inline bool lp_a64_moves_one(uint32_t word) {
    bool is_atomic = (word & 0x01200000) == 0x00200000 && lp_a64_field(word, 10, 2) != 2;
    return (word & 0x3a000000) == 0x38000000 && !is_atomic;
}

static inline bool lp_a64_moves_pair(uint32_t word) {
    return (word & 0x3a000000) == 0x28000000;
}

/* Of those two kinds. A load that extends a sign has the higher bit. */
static inline bool lp_a64_loads(uint32_t word) {
    bool is_vector = lp_a64_field(word, 26, 1);
    return lp_a64_field(word, 22, lp_a64_moves_one(word) && !is_vector ? 2 : 1);
}

#endif
