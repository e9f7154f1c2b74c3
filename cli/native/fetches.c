#include "cli/native/fetches.h"

#include "src/arch/x86_64_decode.h"

#ifdef __x86_64__

#define LOOK_AHEAD 6 /* machine instructions */
#define LONGEST 16

enum { ADD_TO_RM = 0x01, ADD = 0x03, SUB_FROM_RM = 0x29, SUB = 0x2b, MOVSXD = 0x63 };
enum { WITH_LONG = 0x81, WITH_BYTE = 0x83, MOV_TO_RM = 0x89, MOV = 0x8b, LEA = 0x8d };
enum { RET = 0xc3, CALL = 0xe8, JMP = 0xe9, SHORT_JMP = 0xeb, THROUGH_POINTER = 0xff };

struct effect {
    uint32_t fetches, changes;
};

/* From the number in an instruction, and the bit of its prefix that extends it. */
static uint32_t bit_of(unsigned number, bool is_extended) {
    static const uint8_t low[] = {LP_RAX, LP_RCX, LP_RDX, LP_RBX, LP_RSP, LP_RBP, LP_RSI, LP_RDI};
    return 1u << (is_extended ? LP_R8 + number % 8 : low[number % 8]);
}

static struct effect effect_of(const uint8_t *bytes, struct lp_x86_instruction instruction) {
    unsigned prefix = bytes[0] >> 4 == 4 ? bytes[0] : 0, mode = instruction.modrm >> 6;
    unsigned field = instruction.modrm >> 3 & 7, last = bytes[instruction.length - 1];
    uint32_t reg = bit_of(field, prefix & 4), rm = bit_of(instruction.modrm, prefix & 1);
    bool has_index = instruction.modrm % 8 == 4 && bytes[prefix ? 3 : 2] != 0x24;
    bool is_plain = !has_index && !instruction.relative_at && mode < 2;
    unsigned offset = mode ? last : 0;
    switch (instruction.map ? 0 : instruction.opcode) {
    case MOV: return (struct effect){is_plain && !offset && !(prefix & 8) ? rm : 0, reg};
    case LEA: return (struct effect){is_plain && offset == 4 && rm == reg ? rm : 0, reg};
    case ADD:
    case SUB:
    case MOVSXD: return (struct effect){0, reg};
    case WITH_BYTE: return (struct effect){mode == 3 && !field && last == 4 ? rm : 0, rm};
    case WITH_LONG:
    case ADD_TO_RM:
    case SUB_FROM_RM:
    case MOV_TO_RM: return (struct effect){0, mode == 3 ? rm : 0};
    default: return (struct effect){0, 0};
    }
}

/* Both ways of a condition are tried. */
static uint32_t fetches_from(const struct lp_native_elf *elf, uint64_t address, int steps) {
    uint8_t bytes[LONGEST];
    if (!steps) return 0;
    lp_code_before(elf, address + sizeof bytes, bytes, sizeof bytes);
    struct lp_x86_instruction instruction = lp_x86_decode(bytes, sizeof bytes);
    uint8_t opcode = instruction.map ? 0 : instruction.opcode;
    if (!instruction.length || opcode == RET || opcode == CALL || opcode == THROUGH_POINTER)
        return 0;
    struct effect effect = effect_of(bytes, instruction);
    uint64_t next = address + instruction.length;
    uint32_t later = opcode == JMP || opcode == SHORT_JMP ? 0 : fetches_from(elf, next, steps - 1);
    if (instruction.is_branch)
        later |= fetches_from(elf, next + (uint64_t)instruction.distance, steps - 1);
    return effect.fetches | (later & ~effect.changes);
}

uint32_t lp_fetching_registers(const struct lp_code_spot *spot) {
    return fetches_from(spot->routine->elf, spot->address, LOOK_AHEAD);
}

#else

uint32_t lp_fetching_registers(const struct lp_code_spot *spot) {
    (void)spot;
    return 0;
}

#endif
