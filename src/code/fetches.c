#include "src/code/fetches.h"

#include <stdatomic.h>

#include "src/code/operations.h"
#include "src/wire/mix.h"

#define MOST_INSTRUCTIONS 256
#define MOST_BRANCHES 16
#define MOST_COPIES 16
#define MOST_PROBES 8
#define WORD 8

/* A source is where a value was at the call: a register by its number in DWARF, or a word of the
 * frame. */
enum { NO_SOURCE, FIRST_REGISTER, FIRST_WORD = FIRST_REGISTER + LP_DWARF_REGISTERS };

struct sum {
    uint16_t source;
    int16_t offset;
};

union known_fetch {
    uint64_t whole;
    struct {
        uint32_t return_address; /* the low half */
        struct sum address;
    };
};

struct fetch_search {
    const struct lp_fetch_question *question;
    uint64_t pc;
    struct sum registers[LP_ANY_REGISTER + 1];
    struct stack_copy {
        uint64_t address;
        struct sum value;
    } copies[MOST_COPIES]; /* the words of the frame that point into the bytecode */
    size_t copy_count;
    uint32_t branches[MOST_BRANCHES]; /* that have been passed */
    size_t branch_count, turn;        /* the number of one that is taken at once, from 1 */
    struct sum found;
};

static uint64_t value_of(const struct lp_fetch_question *question, struct sum sum) {
    const uint64_t *registers = question->frame->registers;
    if (!sum.source) return 0;
    if (sum.source < FIRST_WORD)
        return registers[sum.source - FIRST_REGISTER] + (uint64_t)sum.offset;
    uint64_t word = registers[LP_SP] + (uint64_t)(sum.source - FIRST_WORD) * WORD;
    return word < question->frame_end ? *(const uint64_t *)word + (uint64_t)sum.offset : 0;
}

static bool is_in_bytecode(const struct lp_fetch_question *question, uint64_t address) {
    return address - question->bytecode < question->bytecode_size;
}

static void set(struct fetch_search *search, uint8_t number, struct sum value) {
    if (number < LP_OPERAND_REGISTERS) search->registers[number] = value;
}

static struct sum load(const struct fetch_search *search, uint64_t address) {
    for (size_t i = 0; i < search->copy_count; i++)
        if (search->copies[i].address == address) return search->copies[i].value;
    return (struct sum){NO_SOURCE};
}

static void store(struct fetch_search *search, uint64_t address, struct sum value) {
    size_t at = 0;
    while (at < search->copy_count && search->copies[at].address != address) at++;
    if (at == search->copy_count && at < MOST_COPIES && address &&
        is_in_bytecode(search->question, value_of(search->question, value)))
        search->copy_count++;
    if (at < search->copy_count) search->copies[at] = (struct stack_copy){address, value};
}

/* A branch is passed once and taken the next time, which leaves any loop. */
static void branch(struct fetch_search *search, uint64_t target) {
    for (size_t i = 0; i < MOST_BRANCHES; i++)
        if (search->branches[i] == (uint32_t)search->pc) {
            search->pc = target;
            return;
        }
    search->branches[search->branch_count++ % MOST_BRANCHES] = (uint32_t)search->pc;
    if (search->branch_count == search->turn) search->pc = target;
}

static struct sum operand_of(const struct fetch_search *search,
                             const struct lp_operation *operation) {
    struct sum base = search->registers[operation->base];
    uint64_t offset = (uint64_t)base.offset + (uint64_t)operation->number;
    return (uint64_t)(int16_t)offset == offset ? (struct sum){base.source, (int16_t)offset}
                                               : (struct sum){NO_SOURCE};
}

/* A pointer into the bytecode may be moved by an amount that we do not follow, to step over an
 * instruction's operands. It then counts as unmoved. */
static void note_input(struct fetch_search *search, struct sum value) {
    if (is_in_bytecode(search->question, value_of(search->question, value)))
        search->registers[LP_ANY_REGISTER] = value;
}

/* Returns whether the search goes on. A register that is read after a call has outlasted it. */
static bool operate(struct fetch_search *search, const struct lp_operation *operation) {
    struct sum operand = operand_of(search, operation), unknown = {NO_SOURCE};
    uint64_t address = value_of(search->question, operand);
    bool is_word = operation->width == WORD;
    switch (operation->kind) {
    case LP_DO_SET: set(search, operation->subject, operand); return true;
    case LP_DO_ADD:
        note_input(search, search->registers[operation->subject]);
        note_input(search, operand);
        set(search, operation->subject, search->registers[LP_ANY_REGISTER]);
        return true;
    case LP_DO_LOAD:
        if (is_in_bytecode(search->question, address)) search->found = operand;
        operand = is_word ? load(search, address) : unknown;
        note_input(search, operand);
        set(search, operation->subject, operand);
        return !search->found.source;
    case LP_DO_STORE:
    case LP_DO_PUSH:
        store(search, address, is_word ? search->registers[operation->subject] : unknown);
        return true;
    case LP_DO_READ: note_input(search, operand); return true;
    case LP_DO_CALL: set(search, lp_translator.result, unknown); return true;
    case LP_DO_BRANCH: branch(search, (uint64_t)operation->number); return true;
    case LP_DO_JUMP:
        search->pc = (uint64_t)operation->number;
        return operation->base == LP_NO_REGISTER;
    default: return false;
    }
}

static bool step(struct fetch_search *search) {
    const struct lp_elf *elf = search->question->elf;
    struct lp_operations operations = {.count = 0};
    struct lp_code code = lp_elf_bytes(elf, search->pc - elf->bias, PF_X);
    code.address = search->pc;
    size_t length = code.size ? lp_translator.translate(code, &operations) : 0;
    search->pc += length;
    search->registers[LP_ANY_REGISTER] = (struct sum){NO_SOURCE};
    for (size_t i = 0; i < operations.count; i++)
        if (!operate(search, &operations.all[i])) return false;
    return length;
}

static void follow(struct fetch_search *search, const struct lp_fetch_question *question,
                   size_t turn) {
    static const uint8_t kept[] = {LP_KEPT_BY_CALLEE, LP_SP};
    *search = (struct fetch_search){question, question->frame->return_address, .turn = turn};
    for (size_t i = 0; i < sizeof kept; i++)
        set(search, lp_register_of_dwarf(kept[i]), (struct sum){FIRST_REGISTER + kept[i]});
    uint64_t word = question->frame->registers[LP_SP];
    for (uint16_t source = FIRST_WORD; source && word < question->frame_end; word += WORD)
        store(search, word, (struct sum){source++});
    for (int left = MOST_INSTRUCTIONS; left && step(search);) left--;
}

/* Tries the straight way, and then each that turns off it once. A way may be one that the function
 * never takes, and read through a register that its caller has left. So only large ones are asked.
 */
static __attribute__((noinline)) struct sum find_fetch(const struct lp_fetch_question *question) {
    struct fetch_search search;
    if (lp_elf_function_at(question->elf, question->frame->return_address - 1).size <
        question->least_size)
        return (struct sum){NO_SOURCE};
    follow(&search, question, 0);
    size_t turns = search.branch_count < MOST_BRANCHES ? search.branch_count : MOST_BRANCHES;
    for (size_t turn = 1; turn <= turns && !search.found.source; turn++)
        follow(&search, question, turn);
    return search.found;
}

static struct sum recall_fetch(struct lp_known_fetches *known,
                               const struct lp_fetch_question *question) {
    union known_fetch fetch = {.return_address = (uint32_t)question->frame->return_address};
    uint64_t first = lp_mix(fetch.return_address, 0);
    for (uint64_t at = first; at != first + MOST_PROBES; at++) {
        _Atomic uint64_t *place = &known->all[at % LP_KNOWN_FETCHES];
        union known_fetch other = {atomic_load_explicit(place, memory_order_relaxed)};
        if (other.return_address == fetch.return_address) return other.address;
        if (other.whole) continue;
        fetch.address = find_fetch(question);
        atomic_store_explicit(place, fetch.whole, memory_order_relaxed);
        return fetch.address;
    }
    return find_fetch(question);
}

uint64_t lp_next_fetch(struct lp_known_fetches *known, const struct lp_fetch_question *question) {
    uint64_t address = value_of(question, recall_fetch(known, question));
    return is_in_bytecode(question, address) ? address : 0;
}
