#include "src/lua/bytecode.h"

#define MAX_LOCALS 1024

#define PUC_MOVE 0
#define COMPARISONS 3 /* with 6 bits, their opcodes follow that of the jump */

static enum lp_action call_or_other(const struct lp_puc_opcodes *codes, uint32_t op) {
    return op == codes->call || op == codes->tail_call ? LP_DOES_CALL : LP_DOES_OTHER;
}

/* From the lowest bit: op:6 A:8 C:9 B:9. C is a constant if its top bit is set. */
static struct lp_instruction decode_6_bits(const struct lp_puc_opcodes *codes, uint32_t word) {
    uint32_t op = word & 63, a = word >> 6 & 255, c = word >> 14 & 511, b = word >> 23;
    if (op == PUC_MOVE) return (struct lp_instruction){LP_GETS_LOCAL, a, b};
    if (op == codes->get_upvalue) return (struct lp_instruction){LP_GETS_UPVALUE, a, b};
    if (op == codes->get_global) return (struct lp_instruction){LP_GETS_FIELD, a, word >> 14};
    if ((op == codes->get_upvalue_field || op == codes->get_field || op == codes->get_method) &&
        c > 255)
        return (struct lp_instruction){LP_GETS_FIELD, a, c & 255};
    if (op - codes->jump <= COMPARISONS || op == codes->set_upvalue_field ||
        op == codes->extra_argument)
        return (struct lp_instruction){LP_SETS_NOTHING, 0, 0};
    return (struct lp_instruction){call_or_other(codes, op), a, 0};
}

/* op:7 A:8 k:1 B:8 C:8. */
static struct lp_instruction decode_7_bits(const struct lp_puc_opcodes *codes, uint32_t word) {
    uint32_t op = word & 127, a = word >> 7 & 255, b = word >> 16 & 255, c = word >> 24;
    bool constant_method = op == codes->get_method && (codes->method_is_constant || word >> 15 & 1);
    if (op == PUC_MOVE) return (struct lp_instruction){LP_GETS_LOCAL, a, b};
    if (op == codes->get_upvalue) return (struct lp_instruction){LP_GETS_UPVALUE, a, b};
    if (op == codes->get_upvalue_field || op == codes->get_field || constant_method)
        return (struct lp_instruction){LP_GETS_FIELD, a, c};
    if (op == codes->jump || op == codes->set_upvalue_field || op == codes->extra_argument)
        return (struct lp_instruction){LP_SETS_NOTHING, 0, 0};
    return (struct lp_instruction){call_or_other(codes, op), a, 0};
}

/* op:8 A:8 C:8 B:8, where C and B together are D. */
static struct lp_instruction decode_jit(uint32_t word) {
    uint32_t op = word & 255, a = word >> 8 & 255, d = word >> 16;
    if (op == LP_BC_MOV) return (struct lp_instruction){LP_GETS_LOCAL, a, d};
    if (op == LP_BC_UGET) return (struct lp_instruction){LP_GETS_UPVALUE, a, d};
    if (op == LP_BC_GGET) return (struct lp_instruction){LP_GETS_FIELD, a, d};
    if (op == LP_BC_TGETS) return (struct lp_instruction){LP_GETS_FIELD, a, d & 255};
    if (op == LP_BC_JMP || op == LP_BC_IST || op == LP_BC_ISF)
        return (struct lp_instruction){LP_SETS_NOTHING, 0, 0};
    bool calls = op >= LP_BC_CALLM && op <= LP_BC_CALLT;
    return (struct lp_instruction){calls ? LP_DOES_CALL : LP_DOES_OTHER, a, 0};
}

uint32_t lp_code_word(const struct lp_bytecode *code, int32_t position) {
    return lp_peek(code->memory, code->function.code + 4 * (uint64_t)position, 4);
}

struct lp_instruction lp_instruction_at(const struct lp_bytecode *code, int32_t position) {
    uint32_t word = lp_code_word(code, position);
    const struct lp_puc_opcodes *codes = &lp_lua_traits_of(code->layout)->opcodes;
    if (lp_lua_is_jit(code->layout)) return decode_jit(word);
    return codes->bits == 7 ? decode_7_bits(codes, word) : decode_6_bits(codes, word);
}

uint64_t lp_proto_array(const struct lp_bytecode *code, int field) {
    return lp_lua_reference(code->layout, code->memory,
                            code->function.proto + code->layout->proto[field]);
}

uint32_t lp_proto_count(const struct lp_bytecode *code, int field) {
    bool is_byte = lp_lua_is_jit(code->layout) && field == LP_P_UPVALUE_COUNT;
    uint32_t count = lp_peek(code->memory, code->function.proto + code->layout->proto[field], 4);
    return is_byte ? count & 255 : count;
}

static uint64_t text_at(const struct lp_bytecode *code, uint64_t reference) {
    return lp_lua_text(code->layout, code->memory,
                       lp_lua_reference(code->layout, code->memory, reference));
}

static uint64_t after_text(struct lp_memory *memory, uint64_t at) {
    for (int i = 0; i < 256 && lp_peek(memory, at, 1); i++) at++;
    return at + 1;
}

static uint64_t take_leb128(struct lp_memory *memory, uint64_t *at) {
    uint64_t value = 0, byte = 0x80;
    for (int shift = 0; shift < 35 && byte & 0x80; shift += 7) {
        byte = lp_peek(memory, (*at)++, 1);
        value |= (byte & 0x7f) << shift;
    }
    return value;
}

uint64_t lp_constant_text(const struct lp_bytecode *code, uint64_t index) {
    uint64_t constants = lp_proto_array(code, LP_P_CONSTANTS);
    if (index >= lp_proto_count(code, LP_P_CONSTANT_COUNT)) return 0;
    if (lp_lua_is_jit(code->layout)) /* objects lie below the numbers, in reverse */
        return text_at(code, constants - (index + 1) * code->layout->reference);
    uint64_t constant = constants + index * LP_VALUE_SIZE;
    bool is_string = (lp_peek(code->memory, constant + 8, 1) & 15) == LP_T_STRING;
    return is_string ? text_at(code, constant) : 0;
}

uint64_t lp_upvalue_name(const struct lp_bytecode *code, uint64_t index) {
    uint64_t names = lp_proto_array(code, LP_P_UPVALUES);
    if (!names || index >= lp_proto_count(code, LP_P_UPVALUE_COUNT)) return 0;
    if (!lp_lua_is_jit(code->layout))
        return text_at(code, names + index * lp_lua_traits_of(code->layout)->upvalue_size);
    while (index--) names = after_text(code->memory, names);
    return names;
}

/* Each local is its name, then where it starts and for how long it lives. The hidden variables of
 * a `for` loop have a single byte below ' ' in place of a name. */
static bool next_jit_local(const struct lp_bytecode *code, struct lp_local *local) {
    uint64_t letter = lp_peek(code->memory, local->next, 1);
    if (!letter) return false;
    local->name = letter < ' ' ? 0 : local->next;
    local->next = local->name ? after_text(code->memory, local->next) : local->next + 1;
    local->first += (int64_t)take_leb128(code->memory, &local->next);
    local->end = local->first + (int64_t)take_leb128(code->memory, &local->next);
    return true;
}

/* In PUC Lua a local is {name, first position, end position}. */
bool lp_next_local(const struct lp_bytecode *code, struct lp_local *local) {
    if (!local->count) local->next = lp_proto_array(code, LP_P_LOCALS);
    if (!local->next || ++local->count > MAX_LOCALS) return false;
    if (lp_lua_is_jit(code->layout)) return next_jit_local(code, local);
    if (local->count > lp_proto_count(code, LP_P_LOCAL_COUNT)) return false;
    local->name = text_at(code, local->next);
    local->first = lp_peek_int(code->memory, local->next + 8);
    local->end = lp_peek_int(code->memory, local->next + 12);
    local->next += 16;
    return true;
}
