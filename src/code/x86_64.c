/* x86_64.c: the instructions that compilers use for integers and pointers, as operations. */
#include <elf.h>
#include <string.h>

#include "src/arch/x86_64_decode.h"
#include "src/code/operations.h"

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9 };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
enum { READS = 1, WRITES = 2, CHANGES = READS | WRITES };

struct x86_translation {
    struct lp_x86_instruction found;
    struct lp_operations *out;
    uint64_t end; /* the address of the next instruction */
    uint8_t rex, width;
    uint8_t reg;   /* as ModRM names it */
    uint8_t rm;    /* the other operand: a register, or the base of an address */
    uint8_t index; /* of that address */
    bool is_memory;
    int64_t displacement, immediate;
};

static int64_t signed_at(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    if (!size || size > sizeof value) return 0;
    memcpy(&value, bytes, size);
    return (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size);
}

/* Returns what follows the opcode. */
static const uint8_t *read_opcode(struct x86_translation *work, const uint8_t *at) {
    for (; (*at & 0xf0) == 0x40 ||
           (*at && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", *at));
         at++)
        work->rex = (*at & 0xf0) == 0x40 ? *at : 0;
    if (!(work->found.prefixes & LP_X86_VECTOR))
        return at + (work->found.map > 1 ? 3 : 1 + work->found.map);
    work->rex = (uint8_t)~at[1] >> 5 & (*at == 0xc5 ? REX_R : REX_R | REX_X | REX_B);
    return at + (*at == 0xc5 ? 3 : *at == 0x62 ? 5 : 4);
}

/* Returns what follows the operands. */
static const uint8_t *read_operands(struct x86_translation *work, const uint8_t *at) {
    unsigned mode = *at >> 6, base = *at & 7;
    size_t size = mode == 1 ? 1 : mode == 2 ? 4 : 0;
    work->reg = (*at++ >> 3 & 7) | (work->rex & REX_R ? 8 : 0);
    work->is_memory = mode != 3;
    if (work->is_memory && base == RSP) {
        unsigned index = (*at >> 3 & 7) | (work->rex & REX_X ? 8 : 0);
        if (index != RSP) work->index = (uint8_t)index;
        base = *at++ & 7;
    }
    work->rm = (uint8_t)(base | (work->rex & REX_B ? 8 : 0));
    if (!mode && base == RBP) {
        work->rm = LP_NO_REGISTER;
        size = 4;
    }
    work->displacement = signed_at(at, size) + (work->found.relative_at ? (int64_t)work->end : 0);
    return at + size;
}

static void add(struct x86_translation *work, enum lp_operation_kind kind, uint8_t subject,
                uint8_t base, int64_t number) {
    lp_operations_add(work->out, (struct lp_operation){kind, subject, base, work->width, number});
}

static void use(struct x86_translation *work, uint8_t reg, unsigned how) {
    if (how & READS) add(work, LP_DO_READ, LP_NO_REGISTER, reg, 0);
    if (how & WRITES) add(work, LP_DO_SET, reg, LP_ANY_REGISTER, 0);
}

/* An operation whose operand is the instruction's address. */
static void add_at_address(struct x86_translation *work, enum lp_operation_kind kind,
                           uint8_t subject) {
    bool is_indexed = work->index != LP_NO_REGISTER;
    if (is_indexed) use(work, work->index, READS);
    if (is_indexed) use(work, work->rm, READS);
    add(work, kind, subject, is_indexed ? LP_ANY_REGISTER : work->rm, work->displacement);
}

static void use_operand(struct x86_translation *work, unsigned how) {
    if (!work->is_memory) use(work, work->rm, how);
    if (work->is_memory && how & READS) add_at_address(work, LP_DO_LOAD, LP_NO_REGISTER);
    if (work->is_memory && how & WRITES) add_at_address(work, LP_DO_STORE, LP_ANY_REGISTER);
}

static void fetch(struct x86_translation *work, uint8_t to) {
    if (work->is_memory)
        add_at_address(work, LP_DO_LOAD, to);
    else
        add(work, LP_DO_SET, to, work->rm, 0);
}

static void put(struct x86_translation *work, uint8_t from) {
    if (work->is_memory)
        add_at_address(work, LP_DO_STORE, from);
    else
        add(work, LP_DO_SET, work->rm, from, 0);
}

static void push(struct x86_translation *work, uint8_t from) {
    work->width = 8;
    add(work, LP_DO_SET, RSP, RSP, -8);
    add(work, LP_DO_PUSH, from, RSP, 0);
}

static void pop(struct x86_translation *work, uint8_t to) {
    work->width = 8;
    add(work, LP_DO_LOAD, to, RSP, 0);
    add(work, LP_DO_SET, RSP, RSP, 8);
}

/* The eight of arithmetic, by their numbers in the opcode. */
enum { ADD, OR, BORROW = 3, SUBTRACT = 5, XOR, COMPARE };

static void compute_with_number(struct x86_translation *work, unsigned which) {
    if (!work->is_memory && (which == ADD || which == SUBTRACT)) {
        add(work, LP_DO_SET, work->rm, work->rm, which == ADD ? work->immediate : -work->immediate);
    } else if (!work->is_memory && which == OR && work->immediate == -1) {
        add(work, LP_DO_SET, work->rm, LP_NO_REGISTER, -1);
    } else {
        add(work, LP_DO_READ, LP_NO_REGISTER, LP_NO_REGISTER, work->immediate);
        use_operand(work, which == COMPARE ? READS : CHANGES);
    }
}

static void compute(struct x86_translation *work, unsigned op) {
    unsigned which = op >> 3, how = which == COMPARE ? READS : CHANGES;
    bool is_itself = !work->is_memory && work->rm == work->reg;
    if (op & 4) {
        work->rm = RAX;
        compute_with_number(work, which);
    } else if (is_itself && (which == XOR || which == SUBTRACT || which == BORROW)) {
        add(work, LP_DO_SET, work->reg, which == BORROW ? LP_ANY_REGISTER : LP_NO_REGISTER, 0);
    } else if (which == ADD && op & 2) {
        fetch(work, LP_SCRATCH_REGISTER);
        add(work, LP_DO_ADD, work->reg, LP_SCRATCH_REGISTER, 0);
    } else if (which == ADD && !work->is_memory) {
        add(work, LP_DO_ADD, work->rm, work->reg, 0);
    } else {
        use_operand(work, op & 2 ? READS : how);
        use(work, work->reg, op & 2 ? how : READS);
    }
}

static void translate_fe_ff(struct x86_translation *work, unsigned which) {
    if (which < 2) {
        work->immediate = 1;
        compute_with_number(work, which ? SUBTRACT : ADD);
        return;
    }
    work->width = 8;
    fetch(work, LP_SCRATCH_REGISTER);
    if (which == 6)
        push(work, LP_SCRATCH_REGISTER);
    else
        add(work, which < 4 ? LP_DO_CALL : LP_DO_JUMP, LP_NO_REGISTER, LP_SCRATCH_REGISTER, 0);
}

static void translate_f6_f7(struct x86_translation *work, unsigned which) {
    use_operand(work, which == 2 || which == 3 ? CHANGES : READS);
    if (which < 4) return;
    use(work, RAX, WRITES);
    use(work, RDX, WRITES);
}

static void translate_move(struct x86_translation *work, unsigned op) {
    uint8_t named = (op & 7) | (work->rex & REX_B ? 8 : 0);
    switch (op) {
    case 0x50 ... 0x57: push(work, named); break;
    case 0x58 ... 0x5f: pop(work, named); break;
    case 0x63:
        work->width = 4;
        fetch(work, work->reg);
        break;
    case 0x68:
    case 0x6a:
        add(work, LP_DO_SET, LP_SCRATCH_REGISTER, LP_NO_REGISTER, work->immediate);
        push(work, LP_SCRATCH_REGISTER);
        break;
    case 0x86:
    case 0x87:
        fetch(work, LP_SCRATCH_REGISTER);
        put(work, work->reg);
        add(work, LP_DO_SET, work->reg, LP_SCRATCH_REGISTER, 0);
        break;
    case 0x88:
    case 0x89: put(work, work->reg); break;
    case 0x8a:
    case 0x8b: fetch(work, work->reg); break;
    case 0x8d: add_at_address(work, LP_DO_SET, work->reg); break;
    case 0x91 ... 0x97:
        add(work, LP_DO_SET, LP_SCRATCH_REGISTER, named, 0);
        add(work, LP_DO_SET, named, RAX, 0);
        add(work, LP_DO_SET, RAX, LP_SCRATCH_REGISTER, 0);
        break;
    case 0xb0 ... 0xbf: add(work, LP_DO_SET, named, LP_NO_REGISTER, work->immediate); break;
    case 0xc6:
    case 0xc7:
        add(work, LP_DO_SET, LP_SCRATCH_REGISTER, LP_NO_REGISTER, work->immediate);
        put(work, LP_SCRATCH_REGISTER);
        break;
    case 0xc9:
        add(work, LP_DO_SET, RSP, RBP, 0);
        pop(work, RBP);
        break;
    default: break;
    }
}

static void translate_plain(struct x86_translation *work, unsigned op) {
    unsigned which = work->reg & 7;
    switch (op) {
    case 0x00 ... 0x3f: compute(work, op); break;
    case 0x69:
    case 0x6b:
        use_operand(work, READS);
        use(work, work->reg, WRITES);
        break;
    case 0x80 ... 0x83: compute_with_number(work, which); break;
    case 0x84:
    case 0x85:
        use_operand(work, READS);
        use(work, work->reg, READS);
        break;
    case 0x99: use(work, RDX, WRITES); break;
    case 0xa4 ... 0xa7:
    case 0xaa ... 0xaf: /* of strings */
        use(work, RCX, WRITES);
        use(work, RDI, WRITES);
        if (op <= 0xa7) use(work, RSI, WRITES);
        break;
    case 0xc0:
    case 0xc1:
    case 0xd0 ... 0xd3: use_operand(work, CHANGES); break;
    case 0xc2:
    case 0xc3: add(work, LP_DO_RETURN, LP_NO_REGISTER, LP_NO_REGISTER, 0); break;
    case 0xcc:
    case 0xf4: add(work, LP_DO_TRAP, LP_NO_REGISTER, LP_NO_REGISTER, 0); break;
    case 0xf6:
    case 0xf7: translate_f6_f7(work, which); break;
    case 0xfe:
    case 0xff: translate_fe_ff(work, which); break;
    default: translate_move(work, op); break;
    }
}

static void translate_after_0f(struct x86_translation *work, unsigned op) {
    bool is_scalar = work->found.prefixes & (LP_X86_REPEAT | LP_X86_REPEAT_UNEQUAL);
    switch (op) {
    case 0x0b: add(work, LP_DO_TRAP, LP_NO_REGISTER, LP_NO_REGISTER, 0); break;
    case 0x0d:
    case 0x18 ... 0x1f: break; /* hints and padding */
    case 0x40 ... 0x4f:
    case 0xaf:
        use_operand(work, READS);
        use(work, work->reg, CHANGES);
        break;
    case 0x90 ... 0x9f:
        work->width = 1;
        use_operand(work, WRITES);
        break;
    case 0xb6:
    case 0xb7:
    case 0xbe:
    case 0xbf:
        work->width = op & 1 ? 2 : 1;
        fetch(work, work->reg);
        break;
    case 0xb8:
    case 0xbc:
    case 0xbd:
        use_operand(work, READS);
        use(work, work->reg, WRITES);
        break;
    case 0x2a:
    case 0x6e:
    case 0xa3:
    case 0xba:
    case 0xc4: use_operand(work, READS); break;
    case 0x2c:
    case 0x2d:
    case 0x50:
    case 0xc5:
    case 0xd7: use(work, work->reg, WRITES); break;
    case 0x7e:
        if (work->is_memory || !is_scalar) use_operand(work, is_scalar ? READS : WRITES);
        break;
    case 0x11:
    case 0x13:
    case 0x17:
    case 0x29:
    case 0x7f:
    case 0xd6:
        work->width = op == 0x7f || op == 0x29 || (op == 0x11 && !is_scalar) ? 16 : 8;
        if (work->is_memory) use_operand(work, WRITES);
        break;
    default:
        if (work->is_memory) use_operand(work, READS);
        break;
    }
}

/* Of the later maps, only the moves to and from vectors matter, and the last row, for integers. */
static void translate_later(struct x86_translation *work, unsigned op) {
    if (work->found.map == 3 && op >= 0x14 && op <= 0x17)
        use_operand(work, WRITES);
    else if (work->is_memory || op >= 0xf0 || (work->found.map == 3 && (op == 0x20 || op == 0x22)))
        use_operand(work, READS);
    if (op >= 0xf0 && op != 0xf3) use(work, work->reg, WRITES);
}

static bool has_modrm(struct lp_x86_instruction found, size_t rest) {
    unsigned op = found.opcode;
    if (found.map || !rest) return rest;
    if (op < 0x40) return !(op & 4);
    return op == 0x63 || op == 0x69 || op == 0x6b || (op & 0xf0) == 0x80 || (op & 0xfe) == 0xc0 ||
           (op & 0xfe) == 0xc6 || (op & 0xf0) == 0xd0 || op >= 0xf6;
}

static uint8_t width_of(const struct x86_translation *work) {
    unsigned op = work->found.opcode;
    if (!work->found.map && !(op & 1)) return 1;
    if (work->rex & REX_W) return 8;
    return work->found.prefixes & LP_X86_OPERAND_SIZE ? 2 : 4;
}

static void translate_branch(struct x86_translation *work) {
    unsigned op = work->found.map ? 0 : work->found.opcode;
    add(work,
        op == 0xe8                 ? LP_DO_CALL
        : op == 0xe9 || op == 0xeb ? LP_DO_JUMP
                                   : LP_DO_BRANCH,
        LP_NO_REGISTER, LP_NO_REGISTER, (int64_t)(work->end + (uint64_t)work->found.distance));
}

static size_t translate(struct lp_code code, struct lp_operations *out) {
    struct x86_translation work = {lp_x86_decode(code.bytes, code.size), out,
                                   .index = LP_NO_REGISTER};
    uint8_t bytes[32] = {0};
    size_t length = work.found.length;
    if (!length) return 0;
    work.end = code.address + length;
    if (work.found.is_branch) {
        translate_branch(&work);
        return length;
    }
    memcpy(bytes, code.bytes, length);
    const uint8_t *at = read_opcode(&work, bytes), *end = bytes + length;
    if (has_modrm(work.found, (size_t)(end - at))) at = read_operands(&work, at);
    work.immediate = at < end ? signed_at(at, (size_t)(end - at)) : 0;
    work.width = width_of(&work);
    if (!work.found.map) translate_plain(&work, work.found.opcode);
    if (work.found.map == 1) translate_after_0f(&work, work.found.opcode);
    if (work.found.map > 1) translate_later(&work, work.found.opcode);
    return length;
}

/* An address is written as four bytes at an instruction's end: itself, or its distance. */
static size_t find_reference(struct lp_code code, const uint64_t *addresses, size_t count) {
    uint32_t first = (uint32_t)addresses[0], span = (uint32_t)addresses[count - 1] - first;
    for (size_t at = 0; at + 4 <= code.size; at++) {
        uint32_t itself;
        memcpy(&itself, code.bytes + at, sizeof itself);
        uint32_t relative = itself + (uint32_t)(code.address + at + 4);
        if (itself - first > span && relative - first > span) continue;
        for (size_t i = 0; i < count; i++)
            if (itself == addresses[i] || relative == (uint32_t)addresses[i]) return at;
    }
    return code.size;
}

uint8_t lp_register_of_dwarf(uint8_t number) {
    static const uint8_t first[] = {RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP};
    return number < sizeof first ? first[number] : number;
}

/* gcc passes rdi on from call to call, where it knows that the first callee leaves it alone. */
const struct lp_translator lp_translator = {EM_X86_64,
                                            {RDI, RSI, RDX, RCX, R8, R9},
                                            RAX,
                                            RSP,
                                            1 << RDI | 1 << RBX | 1 << RSP | 1 << RBP | 0xf000,
                                            translate,
                                            find_reference};
