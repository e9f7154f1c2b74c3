/* x86_64_decode.h: splits an instruction into its parts. It knows how long each is, not what it
 * does, and may accept bytes that a processor would not. */
#ifndef LP_ARCH_X86_64_DECODE_H
#define LP_ARCH_X86_64_DECODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum lp_x86_prefix {
    LP_X86_OPERAND_SIZE = 1,
    LP_X86_ADDRESS_SIZE = 2,
    LP_X86_REPEAT = 4,
    LP_X86_REPEAT_UNEQUAL = 8,
    LP_X86_LOCK = 16,
    LP_X86_SEGMENT = 32,
    LP_X86_VECTOR = 64, /* VEX, EVEX or XOP */
};

struct lp_x86_instruction {
    size_t length; /* 0 if it is unknown or cut off */
    unsigned prefixes;
    unsigned map; /* 0 for opcodes of one byte, 1 after 0f, 2 after 0f 38, 3 after 0f 3a */
    uint8_t opcode, modrm;
    size_t relative_at; /* the offset of a 32-bit displacement from rip, or 0 */
    bool is_branch;     /* or a call, to `distance` from its end */
    int32_t distance;
};

struct lp_x86_instruction lp_x86_decode(const uint8_t *bytes, size_t size);

#endif
