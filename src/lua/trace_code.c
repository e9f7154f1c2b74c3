#include "src/lua/trace_code.h"

#define MAX_LENGTH 15

#ifdef __x86_64__
#define CAN_DECODE true
#else
#define CAN_DECODE false
#endif

/* What both machine code and the IR show plainly. */
enum landmark { NONE, CALL, GUARD, STORE, ADD, SUBTRACT, MULTIPLY, DIVIDE, ROUND, SUM, BITS };

bool lp_ir_calls(struct lp_ir ir) {
    return (ir.op >= LP_IR_SNEW && ir.op <= LP_IR_BUFSTR && ir.op != LP_IR_BUFHDR) ||
           (ir.op >= LP_IR_TOSTR && ir.op <= LP_IR_CALLXS) || ir.op == LP_IR_NEWREF ||
           ir.op == LP_IR_ALEN || ir.op == LP_IR_MOD || ir.op == LP_IR_POW ||
           (ir.op == LP_IR_FPMATH && ir.right > 3); /* past floor, ceil, trunc and sqrt */
}

static enum landmark landmark_of(struct lp_ir ir) {
    bool is_float = (ir.type & LP_IR_TYPE) == LP_IR_NUMBER;
    if (lp_ir_is_dropped(ir) || ir.op == LP_IR_LOOP) return NONE;
    if (lp_ir_calls(ir)) return CALL;
    if (ir.type & LP_IR_GUARD) return GUARD;
    if (ir.op >= LP_IR_ASTORE && ir.op <= LP_IR_XSTORE) return STORE;
    if (ir.op >= LP_IR_ADD && ir.op <= LP_IR_DIV) return is_float ? ADD + (ir.op - LP_IR_ADD) : SUM;
    if (ir.op >= LP_IR_BNOT && ir.op <= LP_IR_BROR) return BITS;
    return ir.op == LP_IR_FPMATH ? ROUND : NONE;
}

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

static enum landmark landmark_in(struct x86_instruction instruction, const uint8_t *bytes) {
    static const uint8_t arithmetic[] = {SUM, BITS, NONE, NONE, BITS, SUM, BITS, NONE};
    unsigned op = instruction.op;
    if (op == 0xe8 || (op == 0xff && instruction.group == 2))
        return calls_collector(bytes + instruction.length) ? NONE : CALL;
    if ((op & 0x3f0) == 0x180) return GUARD;
    if (op == 0x88 || op == 0x89 || op == 0xc6 || op == 0xc7 || op == 0x111)
        return instruction.is_in_heap ? STORE : NONE;
    if (op == 0x158 || op == 0x159) return op == 0x158 ? ADD : MULTIPLY;
    if (op == 0x15c || op == 0x15e) return op == 0x15c ? SUBTRACT : DIVIDE;
    if (op == 0x151 || op == 0x30b) return ROUND;
    if (op < 0x40 || op == 0x81 || op == 0x83)
        return arithmetic[op < 0x40 ? op >> 3 : instruction.group];
    if (op == 0x8d || op == 0x69 || op == 0x6b || op == 0x1af) return SUM;
    return op == 0xc1 || op == 0xd1 || op == 0xd3 || op == 0x2f7 || op == 0x3f0 ? BITS : NONE;
}

/* Integer work and stores also serve to check types and to pass arguments, so they count less. */
static bool is_plain(enum landmark landmark) {
    return landmark != NONE && landmark != STORE && landmark < SUM;
}

/* Starts at the top of the trace, since a snapshot's offset may be inside an instruction. Returns
 * the first plain row from `offset` on, or 0. */
static unsigned add_rows(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                         uint32_t offset, struct lp_alignment *alignment) {
    const struct lp_trace *trace = view.trace;
    struct lp_memory *memory = view.traces->memory;
    unsigned next_plain = 0;
    for (uint32_t at = 0; at < snapshot->code_end && at < trace->code_size;) {
        uint8_t bytes[2 * MAX_LENGTH] = {0};
        size_t size = trace->code_size - at < MAX_LENGTH ? trace->code_size - at : MAX_LENGTH;
        if (!memory->read(memory, trace->code + at, bytes, size)) break;
        struct x86_instruction instruction = decode(bytes);
        at += instruction.length;
        enum landmark landmark = landmark_in(instruction, bytes);
        if (at <= snapshot->code_offset || !landmark) continue;
        unsigned row = alignment->row_count + 1;
        uint32_t mask = 1u << landmark;
        if (at > offset && alignment->from_row > row) alignment->from_row = row;
        if (at > offset && !next_plain && is_plain(landmark)) next_plain = row;
        lp_alignment_add_row(alignment,
                             (struct lp_code_row){is_plain(landmark) ? mask : 0, mask, 0});
    }
    return next_plain;
}

/* An instruction that is no landmark prepares for the next that is. */
uint32_t lp_trace_ref_at(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                         uint32_t offset, struct lp_alignment *alignment, bool *exact) {
    if (snapshot->end <= snapshot->ref) return snapshot->ref;
    alignment->column_count = alignment->from_ref = 0;
    alignment->from_row = UINT16_MAX;
    for (uint32_t ref = snapshot->ref; ref < snapshot->end; ref++) {
        enum landmark landmark = landmark_of(lp_ir_at(view, ref));
        if (landmark) lp_alignment_add_column(alignment, (struct lp_ir_column){ref, landmark, 0});
    }
    if (!CAN_DECODE || alignment->column_count == LP_MAX_COLUMNS) {
        *exact = false;
        return snapshot->ref + (uint64_t)(snapshot->end - snapshot->ref) *
                                   (offset - snapshot->code_offset) /
                                   (snapshot->code_end - snapshot->code_offset);
    }
    lp_alignment_restart(alignment);
    unsigned next_plain = add_rows(view, snapshot, offset, alignment);
    struct lp_pairing pairing = lp_alignment_result(alignment);
    if (next_plain && (!pairing.row || pairing.row > next_plain)) *exact = false;
    if (pairing.row) return pairing.ref;
    return alignment->column_count ? alignment->columns[alignment->column_count - 1].ref
                                   : snapshot->end - 1;
}
