#include "src/lua/aborts.h"

/* The compiler's state follows the global state, whose size differs between builds. */
#define FLAGS_FROM 400
#define FLAGS_TO 1400
#define PENALTIES_FROM 1600
#define PENALTIES_TO 4096

#define LEAST_PENALTY 72
#define MAX_SCAN 65536 /* instructions */

/* In the compiler's flags. The lowest bits are the processor's features. */
enum { IS_ON = 1, USUAL_OPTIMISATIONS = 0x03ff0000, OTHER_FLAGS = 0x04000fff };
/* In a prototype's. */
enum { IS_SWITCHED_OFF = 0x08, HAS_BLACKLISTED = 0x10 };

bool lp_jit_is_off(struct lp_memory *memory, uint64_t global, struct lp_compiler_offsets *offsets) {
    for (unsigned at = FLAGS_FROM; !offsets->flags && at < FLAGS_TO; at += 8)
        if ((lp_peek(memory, global + at, 4) & ~(uint64_t)OTHER_FLAGS) == USUAL_OPTIMISATIONS)
            offsets->flags = (uint16_t)at;
    uint64_t flags = offsets->flags ? lp_peek(memory, global + offsets->flags, 4) : 0;
    return flags && !(flags & IS_ON);
}

/* An entry is {pc, u16 penalty, u16 error}. The index of the next to be used follows them. */
static bool read_penalties(const struct lp_lua_layout *layout, struct lp_memory *memory,
                           uint64_t address, struct lp_penalty out[LP_PENALTIES]) {
    uint64_t size = UINT64_C(2) * layout->reference;
    uint64_t next = lp_peek(memory, address + LP_PENALTIES * size, 4);
    if (next >= LP_PENALTIES) return false;
    for (uint64_t i = 0; i < LP_PENALTIES; i++) {
        uint64_t index = (next + LP_PENALTIES - 1 - i) % LP_PENALTIES; /* the latest first */
        uint64_t pc = lp_lua_reference(layout, memory, address + index * size);
        uint64_t rest = lp_lua_reference(layout, memory, address + index * size + size / 2);
        bool is_entry = pc > UINT16_MAX && pc % 4 == 0 && (uint16_t)rest >= LEAST_PENALTY &&
                        rest >> 16 < LP_ABORT_OWN;
        if (!is_entry && (pc || rest || i == 0)) return false;
        out[i] = (struct lp_penalty){pc, rest >> 16};
    }
    return true;
}

bool lp_jit_penalties(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t global,
                      struct lp_compiler_offsets *offsets, struct lp_penalty out[LP_PENALTIES]) {
    if (offsets->penalties) return read_penalties(layout, memory, global + offsets->penalties, out);
    for (unsigned at = PENALTIES_FROM; !offsets->penalties && at < PENALTIES_TO; at += 8)
        if (read_penalties(layout, memory, global + at, out) &&
            lp_jit_code_around(layout, memory, out[0].pc))
            offsets->penalties = (uint16_t)at;
    return offsets->penalties;
}

/* A function's code starts with a header, whose opcodes come last, and follows its prototype. */
uint64_t lp_jit_code_around(const struct lp_lua_layout *layout, struct lp_memory *memory,
                            uint64_t pc) {
    uint8_t op;
    for (uint64_t back = 0; back < MAX_SCAN && memory->read(memory, pc - 4 * back, &op, 1);
         back++) {
        uint64_t code = pc - 4 * back, proto = code - layout->proto[LP_P_CODE];
        if (op <= LP_BC_JMP || lp_lua_object_type(layout, memory, proto) != LP_JIT_PROTO) continue;
        uint64_t end = code + 4 * lp_peek(memory, proto + layout->proto[LP_P_CODE_SIZE], 4);
        uint64_t constants =
            lp_lua_reference(layout, memory, proto + layout->proto[LP_P_CONSTANTS]);
        if (constants - end < UINT64_C(8) * MAX_SCAN) return pc < end ? code : 0;
    }
    return 0;
}

static uint32_t op_at(const struct lp_bytecode *code, uint32_t position) {
    return lp_code_word(code, (int32_t)position) & UINT8_MAX;
}

static uint32_t flags_of(const struct lp_bytecode *code) {
    return lp_proto_count(code, LP_P_CHILD_COUNT) & UINT8_MAX;
}

/* Each instruction at which a trace may start has three opcodes in a row. */
enum form { PLAIN, BLACKLISTED, COMPILED, NO_START };

static enum form form_at(const struct lp_bytecode *code, uint32_t position) {
    uint32_t op = op_at(code, position);
    if (position == 0) {
        /* The headers' opcodes moved when LuaJIT got operators for bits. */
        uint32_t first = op >= LP_BC_FUNCF + 7 ? LP_BC_FUNCF + 7 : LP_BC_FUNCF;
        return op - first < NO_START ? op - first : NO_START;
    }
    if (op == LP_BC_ITERN) return PLAIN;
    return op >= LP_BC_FORL && op <= LP_BC_JLOOP ? (op - LP_BC_FORL) % 3 : NO_START;
}

struct positions {
    uint32_t first, end;
};

/* LOOP stands at the top of its loop and jumps to the end. The others stand at the bottom. */
static struct positions body_of(const struct lp_bytecode *code, uint32_t start) {
    if (start == 0) return (struct positions){1, code->function.code_size};
    uint32_t at = start + (op_at(code, start) == LP_BC_ITERN);
    uint32_t target = at + 1 + (lp_code_word(code, (int32_t)at) >> 16) - 0x8000;
    return target > at ? (struct positions){at, target} : (struct positions){target, at};
}

static enum lp_abort_reason reason_in(uint32_t word) {
    switch (word & UINT8_MAX) {
    case LP_BC_FNEW: return LP_ABORT_CLOSURE;
    case LP_BC_UCLO: return LP_ABORT_UPVALUE;
    case LP_BC_VARG: return word >> 24 ? LP_ABORT_REASONS : LP_ABORT_VARARG; /* all of `...` */
    default: return LP_ABORT_REASONS;
    }
}

/* LuaJIT does not keep which bytecode it met. This takes the first of the likeliest kind. */
static struct lp_abort blame(const struct lp_bytecode *code, struct lp_abort abort,
                             struct positions body, enum lp_abort_reason least_likely) {
    uint32_t best = least_likely + 1;
    for (uint32_t at = body.first;
         at < body.end && at < code->function.code_size && at - body.first < MAX_SCAN; at++) {
        uint32_t reason = reason_in(lp_code_word(code, (int32_t)at));
        if (reason < best) abort = (struct lp_abort){best = reason, abort.start, at};
    }
    return abort;
}

bool lp_abort_of_penalty(const struct lp_bytecode *code, struct lp_penalty penalty,
                         struct lp_abort *abort) {
    uint32_t start = (penalty.pc - code->function.code) / 4;
    enum form form = form_at(code, start);
    *abort = (struct lp_abort){form == COMPILED ? LP_ABORT_NONE : penalty.error, start, start};
    if (op_at(code, start) == LP_BC_ITERC)
        start++; /* a blacklisted ITERN */
    else if (form == NO_START)
        return false;
    if (abort->reason == LP_ABORT_BYTECODE)
        *abort = blame(code, *abort, body_of(code, start), LP_ABORT_VARARG);
    return true;
}

bool lp_abort_of_branch(const struct lp_bytecode *code, uint64_t pc, struct lp_abort *abort) {
    uint32_t start = (pc - code->function.code) / 4, end = start;
    if (start >= code->function.code_size) return false;
    while (end < code->function.code_size && end - start < MAX_SCAN &&
           (end == 0 || form_at(code, end) == NO_START) &&
           (op_at(code, end) < LP_BC_RETM || op_at(code, end) > LP_BC_RET1))
        end++;
    *abort = blame(code, (struct lp_abort){LP_ABORT_BRANCH, start, start},
                   (struct positions){start, end}, LP_ABORT_UPVALUE);
    return true;
}

bool lp_abort_of_blacklist(const struct lp_bytecode *code, uint32_t from, struct lp_abort *abort) {
    uint32_t flags = flags_of(code);
    if (flags & IS_SWITCHED_OFF) {
        *abort = (struct lp_abort){LP_ABORT_FUNCTION_OFF, 0, 0};
        return from == 0;
    }
    for (uint32_t at = from;
         flags & HAS_BLACKLISTED && at < code->function.code_size && at < MAX_SCAN; at++) {
        if (form_at(code, at) != BLACKLISTED) continue;
        *abort = blame(code, (struct lp_abort){LP_ABORT_FORGOTTEN, at, at}, body_of(code, at),
                       LP_ABORT_UPVALUE);
        return true;
    }
    return false;
}
