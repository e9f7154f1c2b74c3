/* landmarks_x86_64.c: see landmarks.h. */
#include "src/lua/landmarks.h"

#include <stdbool.h>
#include <string.h>

struct x86_instruction {
    unsigned length;
    unsigned op;     /* with 0x100 after the byte 0F, 0x200 after 0F 38 and 0x300 after 0F 3A */
    unsigned group;  /* the middle field of the ModRM byte */
    bool is_in_heap; /* it has an operand in memory that is not on the C stack */
};

static bool has_modrm(unsigned op) {
    if (op >= 0x100) return (op & 0x3f0) != 0x180 && (op & 0x3f8) != 0x1c8;
    if (op < 0x40) return (op & 7) < 4;
    return op == 0x63 || op == 0x69 || op == 0x6b || (op & 0xf0) == 0x80 || (op & 0xf0) == 0xd0 ||
           op == 0xc0 || op == 0xc1 || op == 0xc6 || op == 0xc7 || (op & 0xf6) == 0xf6;
}

/* `word` is the size of a full operand. */
static unsigned immediate_size(unsigned op, unsigned group, unsigned word) {
    unsigned full = word == 2 ? 2 : 4;
    if ((op & 0x3f0) == 0x180 || op == 0xe8 || op == 0xe9) return 4;
    if (op >= 0x100) return op >= 0x300 || (op & 0x3fc) == 0x170 || op == 0x1ba || op == 0x1c6;
    if (op < 0x40) return (op & 7) == 4 ? 1 : (op & 7) == 5 ? full : 0;
    if ((op & 0xf8) == 0xb8) return word;
    if (op == 0x68 || op == 0x69 || op == 0x81 || op == 0xa9 || op == 0xc7) return full;
    if (op == 0xf6 || op == 0xf7) return group > 1 ? 0 : op == 0xf6 ? 1 : full;
    return (op & 0xf0) == 0x70 || (op & 0xf8) == 0xb0 || op == 0x6a || op == 0x6b || op == 0x80 ||
           op == 0x83 || op == 0xa8 || op == 0xc0 || op == 0xc1 || op == 0xc6 || op == 0xeb;
}

static const uint8_t *take_modrm(const uint8_t *at, struct x86_instruction *instruction) {
    unsigned mode = *at >> 6, base = *at & 7;
    instruction->group = *at++ >> 3 & 7;
    if (mode == 3) return at;
    instruction->is_in_heap = base != 4 || *at != 0x24;
    if (base == 4) base = *at++ & 7;
    return at + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

/* It knows only the instructions that LuaJIT emits. */
static struct x86_instruction decode(const uint8_t *bytes) {
    struct x86_instruction instruction = {0};
    const uint8_t *at = bytes;
    unsigned word = 4;
    for (; at < bytes + 3 && ((*at & 0xfc) == 0x64 || (*at & 0xfe) == 0xf2); at++)
        if (*at == 0x66) word = 2;
    if ((*at & 0xf0) == 0x40 && *at++ & 8) word = 8;
    if (*at == 0xc4) { /* VEX */
        instruction.op = (at[1] & 3u) << 8;
        at += 3;
    } else if (*at == 0x0f) {
        instruction.op = at[1] == 0x38 ? 0x200 : at[1] == 0x3a ? 0x300 : 0x100;
        at += instruction.op == 0x100 ? 1 : 2;
    }
    instruction.op |= *at++;
    if (has_modrm(instruction.op)) at = take_modrm(at, &instruction);
    instruction.length = (at - bytes) + immediate_size(instruction.op, instruction.group, word);
    return instruction;
}

/* The call of the collector has no instruction in the IR. `test eax, eax; jne` follows it. */
static bool calls_collector(const uint8_t *next) {
    return memcmp(next, "\x85\xc0\x0f\x85", 4) == 0;
}

static enum lp_landmark landmark_of(struct x86_instruction instruction, const uint8_t *bytes) {
    static const uint8_t arithmetic[] = {LP_MARK_SUM,  LP_MARK_BITS, LP_MARK_NONE, LP_MARK_NONE,
                                         LP_MARK_BITS, LP_MARK_SUM,  LP_MARK_BITS, LP_MARK_NONE};
    unsigned op = instruction.op;
    if (op == 0xe8 || (op == 0xff && instruction.group == 2))
        return calls_collector(bytes + instruction.length) ? LP_MARK_NONE : LP_MARK_CALL;
    if ((op & 0x3f0) == 0x180) return LP_MARK_GUARD;
    if (op == 0x88 || op == 0x89 || op == 0xc6 || op == 0xc7 || op == 0x111)
        return instruction.is_in_heap ? LP_MARK_STORE : LP_MARK_NONE;
    if (op == 0x158 || op == 0x159) return op == 0x158 ? LP_MARK_ADD : LP_MARK_MULTIPLY;
    if (op == 0x15c || op == 0x15e) return op == 0x15c ? LP_MARK_SUBTRACT : LP_MARK_DIVIDE;
    if (op == 0x151 || op == 0x30b) return LP_MARK_ROUND;
    if (op < 0x40 || op == 0x81 || op == 0x83)
        return arithmetic[op < 0x40 ? op >> 3 : instruction.group];
    if (op == 0x8d || op == 0x69 || op == 0x6b || op == 0x1af) return LP_MARK_SUM;
    return op == 0xc1 || op == 0xd1 || op == 0xd3 || op == 0x2f7 || op == 0x3f0 ? LP_MARK_BITS
                                                                                : LP_MARK_NONE;
}

enum lp_landmark lp_landmark_in(const uint8_t *bytes, uint32_t *offset, uint32_t size) {
    struct x86_instruction instruction = decode(bytes);
    (void)size;
    *offset += instruction.length;
    return landmark_of(instruction, bytes);
}
