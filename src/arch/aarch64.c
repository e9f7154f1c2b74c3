/* aarch64.c: moves a function's first instruction, and writes jumps.
 *
 * With branch protection a call through a pointer must arrive at a landing pad, so a function keeps
 * its pad and the jump goes after it. A pad may also sign the return address. Each stub therefore
 * starts by taking the signature off, and the moved code starts with a copy of the pad.
 */
#include "src/arch/code.h"

#include <string.h>
#include <sys/auxv.h>

#include "src/arch/aarch64_decode.h"

#define NOP UINT32_C(0xd503201f)
#define BTI_C UINT32_C(0xd503245f)
#define BTI_JC UINT32_C(0xd50324df)
#define PACIASP UINT32_C(0xd503233f)
#define PACIBSP UINT32_C(0xd503237f)
#define XPACLRI UINT32_C(0xd50320ff)
#define RET UINT32_C(0xd65f03c0)
#define BR_X16 UINT32_C(0xd61f0200)

#define CALL_REACH 48      /* bytes, from setting a system call's number to making it */
#define VM_PROLOGUE 24     /* instructions, within which LuaJIT has set the kind of frame */
#define VM_SAVED_PAIRS 10  /* of registers, before that */
#define STUB_LITERALS 32   /* where a stub keeps its two numbers */
#define GATE_LITERALS 48   /* and where the gate after it does */
#define HAS_BTI (1u << 17) /* in AT_HWCAP2 */
#define GUARDED 0x10       /* PROT_BTI */

static const char too_far[] = "there is no free memory near its code";
static const char has_breakpoint[] = "a debugger has a breakpoint on it";

/* Past the end it reads as an undefined instruction. */
static uint32_t word_at(struct lp_code code, size_t at) {
    uint32_t word = 0;
    if (at + sizeof word <= code.size) memcpy(&word, code.bytes + at, sizeof word);
    return word;
}

static bool is_breakpoint(uint32_t word) {
    return (word & 0xffe0001f) == 0xd4200000;
}

static bool signs_return(uint32_t word) {
    return word == PACIASP || word == PACIBSP;
}

static size_t entry_offset(struct lp_code function) {
    uint32_t first = word_at(function, 0);
    return first == BTI_C || first == BTI_JC || signs_return(first) ? LP_A64_SIZE : 0;
}

/* Moving instructions */

/* adr and adrp */
static bool takes_address(uint32_t word) {
    return (word & 0x1f000000) == 0x10000000;
}

/* A call is never moved, since nothing could unwind through its new place. The instructions that
 * sign with their own address count as arithmetic, so their group is left out. */
static bool is_movable(uint32_t word) {
    bool may_sign_with_pc = (word & 0xffff0000) == 0xdac10000;
    return (lp_a64_is_arithmetic(word) && !may_sign_with_pc) || lp_a64_moves_one(word) ||
           lp_a64_moves_pair(word) || lp_a64_is_jump(word) || lp_a64_conditional_bits(word) ||
           signs_return(word) || word == NOP;
}

size_t lp_code_movable(const uint8_t *bytes, size_t size) {
    return is_movable(word_at((struct lp_code){bytes, size, 0}, 0)) ? LP_A64_SIZE : 0;
}

/* Code on its way into a buffer. */
struct emitter {
    uint8_t *out;
    uint64_t address; /* at which the next instruction will run */
    bool is_out_of_reach;
};

static void emit(struct emitter *emitter, uint32_t word) {
    memcpy(emitter->out, &word, sizeof word);
    emitter->out += sizeof word;
    emitter->address += sizeof word;
}

static void emit_jump(struct emitter *emitter, uint64_t to) {
    uint64_t distance = to - emitter->address;
    uint32_t word = 0x14000000 | (uint32_t)(distance / LP_A64_SIZE & 0x3ffffff);
    emitter->is_out_of_reach |= lp_a64_target(word, emitter->address) != to;
    emit(emitter, word);
}

/* ldr, of 64 bits that lie `distance` bytes from the instruction. */
static uint32_t load_literal(unsigned destination, int distance) {
    return 0x58000000 | ((uint32_t)distance / LP_A64_SIZE & 0x7ffff) << 5 | destination;
}

static uint64_t address_taken(uint32_t word, uint64_t from) {
    uint64_t count = (uint64_t)lp_a64_signed_field(word, 5, 19) * 4 + lp_a64_field(word, 29, 2);
    return lp_a64_is_adrp(word) ? ((from >> 12) + count) << 12 : from + count;
}

/* Does what the instruction at `from` does, and goes on after it. */
static void emit_moved(struct emitter *emitter, uint32_t word, uint64_t from) {
    uint64_t next = from + LP_A64_SIZE, target = lp_a64_target(word, from);
    unsigned bits = lp_a64_conditional_bits(word);
    if (takes_address(word)) {
        uint64_t value = address_taken(word, from);
        emit(emitter, load_literal(lp_a64_destination(word), 2 * LP_A64_SIZE));
        emit_jump(emitter, next);
        memcpy(emitter->out, &value, sizeof value);
    } else if (bits) {
        emit(emitter, (word & ~(((1u << bits) - 1) << 5)) | 2 << 5); /* over the next one */
        emit_jump(emitter, next);
        emit_jump(emitter, target);
    } else if (target) {
        emit_jump(emitter, target);
    } else {
        emit(emitter, word);
        emit_jump(emitter, next);
    }
}

/* A loop that starts at the site would reach the hook in each round, with values in any register.
 */
static bool is_branch_target(struct lp_code function, size_t site) {
    for (size_t at = 0; at < function.size; at += LP_A64_SIZE) {
        uint32_t word = word_at(function, at);
        if (!lp_a64_is_call(word) &&
            lp_a64_target(word, function.address + at) == function.address + site)
            return true;
    }
    return false;
}

const char *lp_code_move_entry(struct lp_code function, uint64_t to, uint8_t *out,
                               struct lp_site *site) {
    struct emitter emitter = {out, to};
    *site = (struct lp_site){entry_offset(function), LP_A64_SIZE};
    uint32_t first = word_at(function, 0), moved = word_at(function, site->offset);
    if (is_breakpoint(moved)) return has_breakpoint;
    if (!is_movable(moved)) return "it starts with instructions that cannot be moved safely";
    if (is_branch_target(function, site->offset))
        return "it may jump into its own first instructions";
    if (signs_return(first)) emit(&emitter, first);
    emit_moved(&emitter, moved, function.address + site->offset);
    return emitter.is_out_of_reach ? too_far : NULL;
}

const char *lp_code_empty_site(struct lp_code function, struct lp_site *site) {
    *site = (struct lp_site){entry_offset(function), LP_A64_SIZE};
    uint32_t word = word_at(function, site->offset);
    if (is_breakpoint(word)) return has_breakpoint;
    return word == RET ? NULL : "it is not empty";
}

size_t lp_code_jump(uint64_t from, uint64_t to, uint8_t *out) {
    struct emitter emitter = {out, from};
    emit_jump(&emitter, to);
    return emitter.is_out_of_reach ? 0 : LP_A64_SIZE;
}

/* Stubs */

/* `use` takes the value from x17. Any call may spoil x16 and x17, and the handler's landing pad
 * accepts a jump through them. */
static void write_stub(uint32_t use, uint64_t value, uint64_t handler, uint8_t *out) {
    const uint32_t code[] = {XPACLRI, load_literal(17, STUB_LITERALS - 4),
                             load_literal(16, STUB_LITERALS + 8 - 8), use, BR_X16};
    const uint64_t literals[] = {value, handler};
    memcpy(out, code, sizeof code);
    memcpy(out + STUB_LITERALS, literals, sizeof literals);
}

void lp_code_stub(uint64_t tag, uint64_t handler, uint8_t *out) {
    write_stub(0xaa110000 /* orr x0, x0, x17 */, tag, handler, out);
}

void lp_code_context_stub(uint64_t context, uint64_t handler, uint8_t *out) {
    write_stub(0xaa1103e5 /* mov x5, x17 */, context, handler, out);
}

/* The block is in x1, its old size in x2 and its new size in x3. The comments give each
 * instruction's offset. */
void lp_code_write_gate(const struct lp_code_gate *gate, uint8_t *out) {
    uint32_t highest = gate->shift + (uint32_t)__builtin_ctzll(gate->mask + UINT64_C(1)) - 1;
    // clang-format off
    const uint32_t code[] = {
        XPACLRI,                                   /* 64 */
        0xaa0303e9,                                /* 68         mov x9, x3 */
        0xb40000e1,                                /* 72         cbz x1, count */
        0xd3400030 | (uint32_t)gate->shift << 16 | highest << 10, /* 76 ubfx x16, x1 */
        load_literal(17, GATE_LITERALS - 80),      /* 80         ldr x17, filter */
        0x38706a30,                                /* 84         ldrb w16, [x17, x16] */
        0x35fffd50,                                /* 88         cbnz w16, stub */
        0xeb020069,                                /* 92         subs x9, x3, x2 */
        0x54000109,                                /* 96         b.ls 128 */
        0xd53bd050,                                /* 100 count: mrs x16, tpidr_el0 */
        load_literal(17, GATE_LITERALS + 8 - 104), /* 104        ldr x17, countdown */
        0xf8716a0a,                                /* 108        ldr x10, [x16, x17] */
        0xeb09014a,                                /* 112        subs x10, x10, x9 */
        0x54fffc69,                                /* 116        b.ls stub */
        0xf8316a0a,                                /* 120        str x10, [x16, x17] */
        NOP,                                       /* 124 */
    };
    uint32_t word = (uint32_t)gate->countdown / 8 << 10;
    const uint32_t in_module[] = {
        0xf85f8210,                                /* 104        ldur x16, [x16, -8] */
        0xf9400210 | (uint32_t)gate->module << 10, /* 108        ldr x16, [x16, 8 * module] */
        0xf940020a | word,                         /* 112        ldr x10, [x16, countdown] */
        0xeb09014a,                                /* 116        subs x10, x10, x9 */
        0x54fffc49,                                /* 120        b.ls stub */
        0xf900020a | word,                         /* 124        str x10, [x16, countdown] */
    };
    // clang-format on
    const uint64_t literals[] = {gate->filter, (uint64_t)(int64_t)gate->countdown};
    _Static_assert(sizeof code == LP_CODE_MAX, "it ends where the next part starts");
    memcpy(out + GATE_LITERALS, literals, sizeof literals);
    memcpy(out + LP_CODE_MAX, code, sizeof code);
    if (gate->module)
        memcpy(out + 104, in_module, sizeof in_module);
    else if (!gate->countdown)
        lp_code_jump(100, 0, out + 100);
}

int lp_code_guard(void) {
    return getauxval(AT_HWCAP2) & HAS_BTI ? GUARDED : 0;
}

/* Reading */

bool lp_code_is_import_stub(struct lp_code function) {
    size_t at = entry_offset(function);
    uint32_t page = word_at(function, at), load = word_at(function, at + LP_A64_SIZE);
    return lp_a64_is_adrp(page) && lp_a64_destination(page) == 16 &&
           (load & 0xffc003ff) == 0xf9400211; /* ldr x17, [x16, ...] */
}

uint64_t lp_code_next_branch(struct lp_code function, size_t *offset) {
    while (*offset + LP_A64_SIZE <= function.size) {
        uint64_t address = function.address + *offset;
        uint32_t word = word_at(function, *offset);
        *offset += LP_A64_SIZE;
        if (lp_a64_is_jump(word) || lp_a64_is_call(word)) return lp_a64_target(word, address);
    }
    return 0;
}

/* It saves all the registers that a call preserves, and then puts the kind of frame in x21. */
bool lp_code_is_vm_entry(struct lp_code function, enum lp_vm_entry entry) {
    unsigned pairs = 0;
    for (size_t i = 0; i < VM_PROLOGUE; i++) {
        uint32_t word = word_at(function, i * LP_A64_SIZE);
        if (lp_a64_target(word, function.address) || lp_a64_is_indirect(word)) return false;
        pairs += lp_a64_moves_pair(word) && lp_a64_source(word) == 31;
        if (lp_a64_sets_constant(word) && lp_a64_destination(word) == 21)
            return pairs >= VM_SAVED_PAIRS && lp_a64_constant(word) == entry;
    }
    return false;
}

bool lp_code_may_make_call(struct lp_code code, uint32_t number) {
    for (size_t call = 0; call < code.size; call += LP_A64_SIZE) {
        if (word_at(code, call) != LP_A64_SVC) continue;
        for (size_t at = call < CALL_REACH ? 0 : call - CALL_REACH; at < call; at += LP_A64_SIZE)
            if (lp_a64_sets_constant(word_at(code, at)) &&
                lp_a64_constant(word_at(code, at)) == number)
                return true;
    }
    return false;
}
