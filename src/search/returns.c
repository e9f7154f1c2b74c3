#include "src/search/returns.h"

#include "src/base/alloc.h"
#include "src/base/map.h"
#include "src/code/operations.h"

#define MOST_INSTRUCTIONS 4000
#define LONGEST_INSTRUCTION 16
#define LONGEST_CALL 8
#define MOST_SAVED 24
#define WORD 8

static const uint8_t kept_registers[] = {LP_KEPT_BY_CALLEE, LP_RETURN_COLUMN};

#define KEPT_COUNT (LP_COUNT(kept_registers) - LP_CALL_PUSHES_RETURN)

/* What a register held at the start, plus an offset; or the word that then lay at that address. */
struct term {
    enum { UNKNOWN, SUM, WORD_AT } kind;
    uint8_t base;
    int64_t offset;
};

struct way {
    uint64_t pc;
    struct term registers[LP_ANY_REGISTER + 1];
    struct saved_word {
        struct term address, value;
    } saved[MOST_SAVED]; /* the registers that it must keep, where it has put them */
    size_t saved_count;
    struct term called_at; /* the highest stack pointer at a call */
};

typedef LP_ARRAY(struct way) ways;

struct return_search {
    struct lp_memory *code;
    struct lp_unwind_rules *rules;
    ways before_call, after_call; /* still to be followed */
    size_t calls_passed;          /* how many of `after_call` have been taken up */
    struct lp_map seen;
    bool is_in_doubt;
};

static uint8_t kept_register(size_t i) {
    return lp_register_of_dwarf(kept_registers[i]);
}

static bool is_same(struct term a, struct term b) {
    return a.kind && a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static bool is_unchanged(struct term term, uint8_t number) {
    return is_same(term, (struct term){SUM, number});
}

static struct term operand_of(const struct way *way, const struct lp_operation *operation) {
    struct term term = way->registers[operation->base];
    if (term.kind == WORD_AT && operation->number) return (struct term){UNKNOWN};
    term.offset = (int64_t)((uint64_t)term.offset + (uint64_t)operation->number);
    return term;
}

static struct term sum_of(struct term a, struct term b) {
    if (a.kind != SUM || b.kind != SUM || b.base != LP_NO_REGISTER) return (struct term){UNKNOWN};
    a.offset = (int64_t)((uint64_t)a.offset + (uint64_t)b.offset);
    return a;
}

static void set(struct way *way, uint8_t number, struct term term) {
    if (number < LP_OPERAND_REGISTERS) way->registers[number] = term;
}

static struct term load(const struct way *way, struct term address, unsigned width) {
    if (address.kind != SUM || width != WORD) return (struct term){UNKNOWN};
    for (size_t i = 0; i < way->saved_count; i++)
        if (is_same(way->saved[i].address, address)) return way->saved[i].value;
    address.kind = WORD_AT;
    return address;
}

/* After a tail call, it saves again what it has just restored. */
static void store(struct way *way, struct term address, uint8_t number) {
    struct term value = way->registers[number];
    size_t at = 0;
    while (at < way->saved_count && !is_same(way->saved[at].address, address)) at++;
    bool is_saving = false;
    for (size_t i = 0; i < KEPT_COUNT; i++)
        is_saving |=
            number == kept_register(i) && (value.kind == WORD_AT || is_unchanged(value, number));
    if (at == way->saved_count && at < MOST_SAVED && is_saving && address.kind == SUM)
        way->saved_count++;
    if (at < way->saved_count) way->saved[at] = (struct saved_word){address, value};
}

static void pass_call(struct way *way) {
    struct term sp = way->registers[lp_translator.stack_pointer];
    for (uint8_t number = 0; number < LP_OPERAND_REGISTERS; number++)
        if (!((uint64_t)lp_translator.preserved >> number & 1)) set(way, number, (struct term){0});
    if (!way->called_at.kind ||
        (sp.kind && sp.base == way->called_at.base && sp.offset > way->called_at.offset))
        way->called_at = sp;
}

/* A call may never return, and the next function then follows it. That one ends with the stack as
 * it was at the call, while a true end has given up a frame. */
static bool has_left_frame(const struct way *way) {
    struct term sp = way->registers[lp_translator.stack_pointer];
    return sp.kind == SUM && (!way->called_at.kind || sp.base != way->called_at.base ||
                              sp.offset > way->called_at.offset);
}

static bool read_rules(const struct way *way, struct lp_unwind_rules *rules) {
    struct term sp = way->registers[lp_translator.stack_pointer];
    if (!has_left_frame(way) || sp.offset < 0 || sp.offset > INT32_MAX - WORD) return false;
    int64_t frame = sp.offset + (LP_CALL_PUSHES_RETURN ? WORD : 0);
    *rules = (struct lp_unwind_rules){(uint32_t)frame, LP_SP, LP_RETURN_COLUMN};
    if (LP_CALL_PUSHES_RETURN) rules->saved_at[LP_RETURN_COLUMN] = -WORD;
    for (size_t i = 0; i < KEPT_COUNT; i++) {
        struct term term = way->registers[kept_register(i)];
        if (sp.base == kept_register(i)) rules->cfa_register = kept_registers[i];
        if (is_unchanged(term, kept_register(i))) continue;
        if (term.kind != WORD_AT || term.base != sp.base || term.offset >= frame ||
            term.offset < frame + INT16_MIN)
            return false;
        rules->saved_at[kept_registers[i]] = (int16_t)(term.offset - frame);
    }
    return lp_register_of_dwarf(rules->cfa_register) == sp.base;
}

/* A jump through a pointer ends a function if its frame is gone, and is otherwise a switch. */
static bool is_tail_call(const struct way *way) {
    struct term sp = way->registers[lp_translator.stack_pointer];
    return sp.base != lp_translator.stack_pointer || sp.offset > 0;
}

enum way_state { GOES_ON, HAS_ENDED, HAS_RETURNED };

static enum way_state operate(struct return_search *search, struct way *way,
                              const struct lp_operation *operation) {
    struct term operand = operand_of(way, operation);
    switch (operation->kind) {
    case LP_DO_SET: set(way, operation->subject, operand); break;
    case LP_DO_ADD:
        set(way, operation->subject, sum_of(way->registers[operation->subject], operand));
        break;
    case LP_DO_LOAD: set(way, operation->subject, load(way, operand, operation->width)); break;
    case LP_DO_STORE:
    case LP_DO_PUSH: store(way, operand, operation->subject); break;
    case LP_DO_CALL:
        pass_call(way);
        *LP_APPEND(search->after_call) = *way;
        return HAS_ENDED;
    case LP_DO_BRANCH:
        *LP_APPEND(search->before_call) = *way;
        way->pc = (uint64_t)operation->number;
        break;
    case LP_DO_JUMP:
        way->pc = (uint64_t)operation->number;
        if (operation->base == LP_NO_REGISTER) break;
        if (is_tail_call(way) && read_rules(way, search->rules)) return HAS_RETURNED;
        search->is_in_doubt |= !search->calls_passed;
        return HAS_ENDED;
    case LP_DO_RETURN: return read_rules(way, search->rules) ? HAS_RETURNED : HAS_ENDED;
    case LP_DO_TRAP: return HAS_ENDED;
    default: break;
    }
    return GOES_ON;
}

static size_t translate_at(struct lp_memory *code, uint64_t address, struct lp_operations *out) {
    uint8_t bytes[LONGEST_INSTRUCTION];
    out->count = 0;
    if (!code->read(code, address, bytes, sizeof bytes)) return 0;
    return lp_translator.translate((struct lp_code){bytes, sizeof bytes, address}, out);
}

static bool leads_to_return(struct return_search *search, struct way way) {
    enum way_state state = GOES_ON;
    while (state == GOES_ON && !lp_map_get(&search->seen, way.pc)) {
        struct lp_operations operations;
        size_t length = translate_at(search->code, way.pc, &operations);
        if (!length || search->seen.count == MOST_INSTRUCTIONS) {
            search->is_in_doubt = true;
            return false;
        }
        lp_map_put(&search->seen, way.pc, 1);
        way.pc += length;
        for (size_t i = 0; i < operations.count && state == GOES_ON; i++)
            state = operate(search, &way, &operations.all[i]);
    }
    return state == HAS_RETURNED;
}

enum call_kind { NO_CALL, FIXED_CALL, CALL_BY_POINTER };

static enum call_kind call_before(struct lp_memory *code, uint64_t pc) {
    enum call_kind kind = NO_CALL;
    for (size_t length = 2; length < LONGEST_CALL && kind != CALL_BY_POINTER; length++) {
        struct lp_operations operations;
        if (translate_at(code, pc - length, &operations) != length || !operations.count) continue;
        const struct lp_operation *last = &operations.all[operations.count - 1];
        if (last->kind == LP_DO_CALL)
            kind = last->base == LP_NO_REGISTER ? FIXED_CALL : CALL_BY_POINTER;
    }
    return kind;
}

bool lp_follows_call(struct lp_memory *code, uint64_t pc) {
    return call_before(code, pc) != NO_CALL;
}

/* The ways that pass the fewest calls come first. */
enum lp_return lp_find_return(struct lp_memory *code, uint64_t pc, bool has_called,
                              struct lp_unwind_rules *rules) {
    enum call_kind call = has_called ? call_before(code, pc) : NO_CALL;
    struct return_search search = {code, rules};
    struct way way = {pc, .registers[LP_NO_REGISTER] = {SUM, LP_NO_REGISTER}};
    if (has_called && !call) return LP_RETURN_UNKNOWN;
    for (uint8_t number = 0; number < LP_SCRATCH_REGISTER; number++)
        set(&way, number, (struct term){SUM, number});
    if (has_called) pass_call(&way);
    bool is_found = leads_to_return(&search, way);
    while (!is_found && (search.before_call.count || search.calls_passed < search.after_call.count))
        is_found = leads_to_return(
            &search, search.before_call.count ? search.before_call.items[--search.before_call.count]
                                              : search.after_call.items[search.calls_passed++]);
    free(search.before_call.items);
    free(search.after_call.items);
    lp_map_free(&search.seen);
    if (is_found) return LP_RETURN_FOUND;
    return call == CALL_BY_POINTER && !search.is_in_doubt ? LP_RETURN_NEVER : LP_RETURN_UNKNOWN;
}
