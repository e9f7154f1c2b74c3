#include "src/lua/clues.h"

#include "src/lua/bytecode.h"

#define MOST_LOCALS 16
#define MOST_UPVALUES 16
#define MOST_CONSTANTS 32
#define MOST_JIT_NUMBERS 14
#define MOST_STRETCHES 24 /* of the code; each gives up to two clues */
#define MOST_HASHED 256
#define STRETCH 8 /* instructions that are looked at in one */

_Static_assert(MOST_LOCALS + MOST_UPVALUES + MOST_CONSTANTS + MOST_JIT_NUMBERS +
                       2 * MOST_STRETCHES + 2 <=
                   LP_MAX_CLUES,
               "all clues fit");

struct gathering {
    struct lp_bytecode code;
    struct lp_clue *clues;
    size_t count;
    int32_t line;    /* of the last clue that has one */
    bool is_partial; /* some word is left out */
};

static void add(struct gathering *found, enum lp_clue_kind kind, uint32_t key, uint32_t detail) {
    found->clues[found->count++] = (struct lp_clue){kind, key, detail};
}

/* The compiler's own locals have names in parentheses. */
static bool add_word(struct gathering *found, enum lp_clue_kind kind, uint64_t text, int32_t line) {
    char word[LP_WORD_BYTES + 1];
    size_t length = lp_peek_text(found->code.memory, text, word, sizeof word);
    if (!text || (kind == LP_CLUE_LOCAL && word[0] == '(')) return false;
    add(found, kind, lp_word_key(word, length), (uint32_t)line);
    return true;
}

/* The distance between the items that are taken from `count`, so that there are at most `most`. */
static uint64_t stride(uint64_t count, unsigned most) {
    return count > most ? (count + most - 1) / most : 1;
}

static void add_variables(struct gathering *found) {
    const struct lp_bytecode *code = &found->code;
    struct lp_local local = {0};
    while (local.count < MOST_LOCALS && lp_next_local(code, &local)) {
        found->is_partial |= !local.name && !lp_lua_is_jit(code->layout);
        add_word(found, LP_CLUE_LOCAL, local.name, 0);
    }
    uint32_t upvalues = lp_proto_count(code, LP_P_UPVALUE_COUNT);
    found->is_partial |= local.count == MOST_LOCALS || upvalues > MOST_UPVALUES;
    if (!lp_lua_is_jit(code->layout)) /* a host may have moved them */
        found->is_partial |= !local.count && lp_proto_count(code, LP_P_LOCAL_COUNT);
    for (uint32_t i = 0; i < upvalues && i < MOST_UPVALUES; i++)
        found->is_partial |= !add_word(found, LP_CLUE_UPVALUE, lp_upvalue_name(code, i), 0);
}

/* Nothing in a layout tells how wide the numbers are, so a value is read in both ways. */
static void add_number(struct gathering *found, uint64_t value, bool is_integer) {
    union {
        uint64_t bits;
        int64_t integer;
        double number;
        int32_t narrow_integer;
        float narrow_number;
    } as = {lp_peek(found->code.memory, value, 8)};
    bool jit = lp_lua_is_jit(found->code.layout);
    if (jit && __builtin_isnan(as.number)) /* a tagged integer */
        add(found, LP_CLUE_NUMBER, lp_number_key(as.narrow_integer), 0);
    else if (is_integer)
        add(found, LP_CLUE_NUMBER, lp_number_key((double)as.integer),
            lp_number_key(as.narrow_integer));
    else
        add(found, LP_CLUE_NUMBER, lp_number_key(as.number),
            jit ? 0 : lp_number_key(as.narrow_number));
}

static void add_constants(struct gathering *found) {
    const struct lp_bytecode *code = &found->code;
    bool jit = lp_lua_is_jit(code->layout);
    uint64_t constants = lp_proto_array(code, LP_P_CONSTANTS);
    uint64_t count = lp_proto_count(code, LP_P_CONSTANT_COUNT);
    unsigned integer = lp_lua_traits_of(code->layout)->integer_tag;
    found->is_partial |= count > MOST_CONSTANTS;
    for (uint64_t i = 0; i < count; i += stride(count, MOST_CONSTANTS)) {
        if (add_word(found, LP_CLUE_STRING, lp_constant_text(code, i), 0) || jit) continue;
        unsigned tag = lp_peek(code->memory, constants + i * LP_VALUE_SIZE + 8, 1);
        if ((tag & ~16u) == LP_T_NUMBER)
            add_number(found, constants + i * LP_VALUE_SIZE, tag == integer);
    }
    if (!jit) return;
    count = lp_peek(code->memory,
                    code->function.proto + code->layout->proto[LP_P_CONSTANT_COUNT] + 4, 4);
    for (uint64_t i = 0; i < count; i += stride(count, MOST_JIT_NUMBERS))
        add_number(found, constants + 8 * i, false);
}

/* Only instructions with 7 bits of opcode have such operands. Each is stored with a bias. */
static bool puc_immediate(const struct lp_puc_opcodes *codes, uint32_t word, int32_t *number) {
    uint32_t op = word & 127;
    if (codes->bits != 7) return false;
    if (op == codes->load_integer || op == codes->load_float)
        *number = (int32_t)(word >> 15) - 65535;
    else if (op == codes->add_immediate)
        *number = (int32_t)(word >> 24) - 127;
    else if (op >= codes->first_compare_immediate && op <= codes->last_compare_immediate)
        *number = (int32_t)(word >> 16 & 255) - 127;
    else
        return false;
    return true;
}

/* Small numbers lie in the instructions that load, add or compare them. */
static bool add_immediate(struct gathering *found, uint32_t word) {
    const struct lp_lua_layout *layout = found->code.layout;
    int32_t number;
    if (lp_lua_is_jit(layout) && (word & 255) == LP_BC_KSHORT)
        number = (int16_t)(word >> 16);
    else if (!puc_immediate(&lp_lua_traits_of(layout)->opcodes, word, &number))
        return false;
    add(found, LP_CLUE_NUMBER, lp_number_key(number), 0);
    return true;
}

static int32_t line_at(const struct gathering *found, int32_t position) {
    return lp_lua_line(found->code.layout, found->code.memory, &found->code.function, position);
}

/* In 5.1, a SETLIST whose operand C is 0 is followed by a number, which is no instruction. */
static uint64_t fetched_name(const struct lp_bytecode *code, int32_t position) {
    struct lp_instruction instruction = lp_instruction_at(code, position);
    if (instruction.action != LP_GETS_FIELD) return 0;
    unsigned set_list = lp_lua_traits_of(code->layout)->opcodes.set_list;
    if (set_list && position && (lp_code_word(code, position - 1) & (63 | 511 << 14)) == set_list)
        return 0;
    return lp_constant_text(code, instruction.operand);
}

/* A number, and a fetch or else a line, from the instructions between two positions. */
static void add_stretch(struct gathering *found, int32_t first, int32_t end) {
    uint64_t name = 0;
    int32_t position = first;
    for (int32_t at = first; at < end; at++)
        if (add_immediate(found, lp_code_word(&found->code, at))) break;
    for (int32_t at = first; at < end && !name; at++)
        if ((name = fetched_name(&found->code, at))) position = at;
    int32_t line = line_at(found, position);
    if (!add_word(found, LP_CLUE_FETCH, name, line) && line != found->line)
        add(found, LP_CLUE_LINE, 0, (uint32_t)line);
    found->line = line;
}

/* A function's header and its last return stand for nothing in the text. */
static void add_code(struct gathering *found) {
    const struct lp_lua_layout *layout = found->code.layout;
    bool has_header = lp_lua_is_jit(layout) ||
                      (lp_lua_traits_of(layout)->chunk_has_header && !found->code.function.defined);
    int32_t end = (int32_t)found->code.function.code_size - 1;
    int32_t step = (int32_t)stride((uint64_t)end, MOST_STRETCHES);
    for (int32_t at = has_header; at < end; at += step) {
        int32_t stop = at + (step < STRETCH ? step : STRETCH);
        add_stretch(found, at, stop < end ? stop : end);
    }
}

/* LuaJIT rewrites its loops, returns and headers as it compiles them. Their opcodes are those
 * from ITERC on. */
static void add_hash(struct gathering *found) {
    uint64_t hash = 0;
    for (uint32_t at = 0; at < found->code.function.code_size && at < MOST_HASHED; at++) {
        uint32_t word = lp_code_word(&found->code, (int32_t)at);
        if (!lp_lua_is_jit(found->code.layout) || (word & 255) < LP_BC_ITERC)
            hash = lp_mix(hash, word);
    }
    add(found, LP_CLUE_CODE, (uint32_t)hash, 0);
}

size_t lp_lua_clues(const struct lp_lua_layout *layout, struct lp_memory *memory,
                    const struct lp_lua_function *function, struct lp_clue out[LP_MAX_CLUES]) {
    struct gathering found = {{layout, memory, *function}, out};
    if (!lp_proto_array(&found.code, LP_P_LINES)) return 0;
    add_variables(&found);
    add_constants(&found);
    add_code(&found);
    add_hash(&found);
    if (!found.is_partial) add(&found, LP_CLUE_NO_MORE, 0, 0);
    return found.count;
}
