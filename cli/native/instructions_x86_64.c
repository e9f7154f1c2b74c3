/* instructions_x86_64.c: see instructions.h. */
#include "cli/native/instructions.h"

#include <string.h>

#include "cli/native/unwind.h"
#include "src/arch/x86_64_decode.h"

#define LOOK_BACK 24 /* bytes of code in which a call's number is looked for */
#define LOOK_AHEAD 6 /* machine instructions */
#define LONGEST 16

enum { ADD_TO_RM = 0x01, ADD = 0x03, SUB_FROM_RM = 0x29, SUB = 0x2b, MOVSXD = 0x63 };
enum { WITH_LONG = 0x81, WITH_BYTE = 0x83, MOV_TO_RM = 0x89, MOV = 0x8b, LEA = 0x8d };
enum { RET = 0xc3, CALL = 0xe8, JMP = 0xe9, SHORT_JMP = 0xeb, THROUGH_POINTER = 0xff };

const uint64_t lp_perf_registers = 0xff01ff;

unsigned lp_register_in_capture(unsigned place) {
    static const uint8_t order[LP_REGISTERS] = {
        LP_RAX, LP_RBX,    LP_RCX,    LP_RDX,    LP_RSI, LP_RDI, LP_RBP, LP_SP, LP_PC,
        LP_R8,  LP_R8 + 1, LP_R8 + 2, LP_R8 + 3, LP_R12, LP_R13, LP_R14, LP_R15};
    return order[place];
}

/* Calls */

/* The length of a call through a pointer that starts at `code`, or 0. One through the table of
 * imports has a fixed callee, and does not count. */
static size_t pointer_call_length(const uint8_t *code) {
    static const uint8_t displacement[] = {0, 1, 4, 0};
    unsigned mode = code[1] >> 6, base = code[1] & 7;
    if (code[0] != 0xff || (code[1] >> 3 & 7) != 2 || (mode == 0 && base == 5)) return 0;
    return 2u + displacement[mode] + (mode != 3 && base == 4);
}

void lp_read_call(struct lp_code_spot *spot) {
    const struct lp_native_elf *elf = spot->routine->elf;
    uint8_t code[8];
    int32_t distance;
    lp_code_before(elf, spot->address + 1, code, sizeof code);
    memcpy(&distance, code + 4, sizeof distance);
    uint64_t target = spot->address + 1 + (uint64_t)distance;
    LP_EACH (segment, elf->segments)
        if (code[3] == 0xe8 && target - segment->p_vaddr < segment->p_filesz) spot->callee = target;
    for (size_t length = 2; !spot->callee && length < sizeof code; length++)
        spot->calls_pointer |= pointer_call_length(code + sizeof code - length) == length;
}

/* The tables cover even the linker's stubs. */
struct lp_unwind_rule lp_rule_from_code(const struct lp_code_spot *spot) {
    (void)spot;
    return (struct lp_unwind_rule){LP_RULE_UNKNOWN};
}

/* The kernel has overwritten the register with the call's number, but the instruction that set it
 * is usually just before the call. */
static long number_set_by(const uint8_t code[LOOK_BACK]) {
    static const uint8_t zero[] = {0x31, 0xc0}; /* xor %eax, %eax */
    if (memcmp(code + LOOK_BACK - 4, zero, sizeof zero) == 0) return 0;
    if (code[LOOK_BACK - 4] == 0x89 && (code[LOOK_BACK - 3] & 0xc7) == 0xc0)
        return LP_UNKNOWN_SYSTEM_CALL; /* it comes from another register */
    for (size_t at = LOOK_BACK - 6; at--;) {
        uint32_t number;
        memcpy(&number, code + at + 1, sizeof number);
        if (code[at] == 0xb8 && number < 512) return number; /* mov $number, %eax */
    }
    return LP_UNKNOWN_SYSTEM_CALL;
}

long lp_system_call_at(const struct lp_native_frame *frame) {
    uint8_t code[LOOK_BACK];
    /* The instruction `syscall` leaves its return address in this register. */
    if (frame->registers[LP_RCX] != frame->registers[LP_PC]) return LP_NO_SYSTEM_CALL;
    if (!frame->spot) return LP_UNKNOWN_SYSTEM_CALL;
    lp_code_before(frame->spot->routine->elf, frame->spot->address, code, sizeof code);
    return number_set_by(code);
}

/* Interpreters */

struct effect {
    uint32_t fetches, changes;
};

/* From the number in an instruction, and the bit of its prefix that extends it. */
static uint32_t bit_of(unsigned number, bool is_extended) {
    static const uint8_t low[] = {LP_RAX, LP_RCX, LP_RDX, LP_RBX, LP_SP, LP_RBP, LP_RSI, LP_RDI};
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

uint64_t lp_return_of_routine(const struct lp_unwinding *unwinding, struct lp_memory *memory) {
    uint64_t address = 0;
    (void)memory;
    lp_stack_word(&unwinding->stack, unwinding->stack.address, &address);
    return address;
}

/* Here that shows in the register for the C function, which then holds something else. */
bool lp_luajit_only_guards(const struct lp_code_spot *call) {
    (void)call;
    return false;
}

bool lp_luajit_callee(const struct lp_native_frame *frame, uint64_t *function) {
    *function = frame->registers[LP_R15];
    return true;
}
