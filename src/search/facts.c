#include "src/search/facts.h"

#include "src/base/map.h"

#define SLOTS 24
#define SMALL_NUMBER 256 /* none below it tells anything */

/* What is known at one instruction. */
struct knowledge {
    struct lp_term registers[LP_ANY_REGISTER + 1];
    struct lp_term slots[SLOTS]; /* the first values that were put on the stack */
    int32_t places[SLOTS];
    size_t slot_count;
    struct lp_term guard;
};

struct following {
    struct lp_facts *facts;
    struct knowledge now;
    LP_ARRAY(struct knowledge) kept;
    struct lp_map labels; /* an address to a place in `kept` plus 1 */
    uint32_t at_switch;   /* the same, for the latest jump through a table */
    bool has_left;        /* the last instruction does not lead to the next */
};

static void note_read(struct following *work, struct lp_term term) {
    if (term.kind == LP_TERM_ARGUMENT) work->facts->arguments |= 1u << term.argument;
}

static struct lp_term plus(struct lp_term term, int64_t number) {
    if (term.kind == LP_TERM_RESULT && number) return (struct lp_term){0};
    term.number = (int64_t)((uint64_t)term.number + (uint64_t)number);
    return term;
}

static void set(struct following *work, uint8_t reg, struct lp_term term) {
    if (reg < LP_OPERAND_REGISTERS) work->now.registers[reg] = term;
}

static size_t slot_at(const struct knowledge *now, int64_t place) {
    size_t slot = 0;
    while (slot < now->slot_count && now->places[slot] != place) slot++;
    return slot;
}

static void note_access(struct following *work, struct lp_access access) {
    if (access.is_store || access.address.kind == LP_TERM_ARGUMENT)
        *LP_APPEND(work->facts->accesses) = access;
}

static struct lp_term load(struct following *work, struct lp_term address, uint8_t width) {
    struct knowledge *now = &work->now;
    if (address.kind == LP_TERM_STACK) {
        size_t slot = slot_at(now, address.number);
        return slot < now->slot_count ? now->slots[slot] : (struct lp_term){0};
    }
    note_access(work, (struct lp_access){address, .width = width});
    int16_t offset = (int16_t)address.number;
    if (address.kind != LP_TERM_ARGUMENT || offset != address.number || address.depth == UINT8_MAX)
        return (struct lp_term){0};
    struct lp_term loaded = {
        0, address.first, offset, LP_TERM_ARGUMENT, address.argument, address.depth + 1, width};
    if (!address.depth) loaded.first = offset;
    if (loaded.depth == 2) now->guard = loaded;
    return loaded;
}

static void store(struct following *work, struct lp_term address, struct lp_term value,
                  uint8_t width) {
    struct knowledge *now = &work->now;
    if (address.kind != LP_TERM_STACK) {
        note_access(work, (struct lp_access){address, value, width, true});
        return;
    }
    size_t slot = slot_at(now, address.number);
    if (slot == SLOTS || (slot == now->slot_count && !value.kind)) return;
    now->slot_count += slot == now->slot_count;
    now->places[slot] = (int32_t)address.number;
    now->slots[slot] = value;
}

static void note_call(struct following *work, struct lp_term target, bool is_part) {
    struct lp_call_fact *call = LP_APPEND(work->facts->calls);
    *call = (struct lp_call_fact){target, .guard = work->now.guard, .is_part = is_part};
    for (size_t i = 0; i < LP_ARGUMENTS; i++)
        call->arguments[i] = work->now.registers[lp_translator.arguments[i]];
}

static struct lp_term result_of(struct lp_term target) {
    return (struct lp_term){target.kind == LP_TERM_NUMBER ? target.number : 0,
                            .kind = LP_TERM_RESULT};
}

static void call(struct following *work, struct lp_term target) {
    note_call(work, target, false);
    for (uint8_t reg = 0; reg < LP_SCRATCH_REGISTER; reg++)
        if (!(lp_translator.preserved >> reg & 1)) set(work, reg, (struct lp_term){0});
    set(work, lp_translator.result, result_of(target));
    work->now.guard = (struct lp_term){0};
}

static uint32_t keep(struct following *work) {
    *LP_APPEND(work->kept) = work->now;
    return (uint32_t)work->kept.count;
}

static void note_result(struct following *work, struct lp_term result) {
    if (work->facts->result.kind <= LP_TERM_NUMBER) work->facts->result = result;
}

static void jump(struct following *work, struct lp_term target) {
    struct lp_code code = work->facts->code;
    struct lp_term stack = work->now.registers[lp_translator.stack_pointer];
    bool has_frame = stack.kind != LP_TERM_STACK || stack.number;
    uint64_t address = (uint64_t)target.number;
    if (target.kind == LP_TERM_NUMBER && address - code.address < code.size) {
        if (!lp_map_get(&work->labels, address)) lp_map_put(&work->labels, address, keep(work));
    } else if (target.kind == LP_TERM_UNKNOWN) {
        work->at_switch = keep(work);
    } else {
        note_call(work, target, has_frame);
        if (!has_frame) note_result(work, result_of(target));
    }
}

static struct lp_term sum_of(struct lp_term one, struct lp_term other) {
    if (one.kind == LP_TERM_NUMBER) return plus(other, one.number);
    return other.kind == LP_TERM_NUMBER ? plus(one, other.number) : (struct lp_term){0};
}

static void perform(struct following *work, const struct lp_operation *operation) {
    struct lp_term operand = plus(work->now.registers[operation->base], operation->number);
    struct lp_term subject = work->now.registers[operation->subject];
    if (operand.kind == LP_TERM_NUMBER && operand.number >= SMALL_NUMBER &&
        operation->kind < LP_DO_CALL)
        *LP_APPEND(work->facts->numbers) = (uint64_t)operand.number;
    note_read(work, operand);
    if (operation->kind == LP_DO_STORE || operation->kind == LP_DO_ADD) note_read(work, subject);
    work->has_left = operation->kind == LP_DO_JUMP || operation->kind >= LP_DO_RETURN;
    switch (operation->kind) {
    case LP_DO_SET: set(work, operation->subject, operand); break;
    case LP_DO_ADD: set(work, operation->subject, sum_of(subject, operand)); break;
    case LP_DO_LOAD: set(work, operation->subject, load(work, operand, operation->width)); break;
    case LP_DO_STORE:
    case LP_DO_PUSH: store(work, operand, subject, operation->width); break;
    case LP_DO_CALL: call(work, operand); break;
    case LP_DO_JUMP:
    case LP_DO_BRANCH: jump(work, operand); break;
    case LP_DO_RETURN: note_result(work, work->now.registers[lp_translator.result]); break;
    default: break;
    }
}

/* Code that no earlier jump names is a case of a switch, or else is reached from further down. */
static void arrive(struct following *work, uint64_t address) {
    uint32_t kept = lp_map_get(&work->labels, address);
    if (!kept && work->has_left)
        kept = work->at_switch ? work->at_switch : (uint32_t)work->kept.count;
    if (kept) work->now = work->kept.items[kept - 1];
    work->has_left = false;
}

void lp_facts_read(struct lp_facts *facts) {
    struct following work = {facts};
    for (uint8_t i = 0; i < LP_ARGUMENTS; i++)
        set(&work, lp_translator.arguments[i],
            (struct lp_term){.kind = LP_TERM_ARGUMENT, .argument = i});
    set(&work, lp_translator.stack_pointer, (struct lp_term){.kind = LP_TERM_STACK});
    work.now.registers[LP_NO_REGISTER].kind = LP_TERM_NUMBER;
    for (struct lp_code rest = facts->code; rest.size;) {
        struct lp_operations operations;
        operations.count = 0;
        size_t length = lp_translator.translate(rest, &operations);
        if (!length) break;
        arrive(&work, rest.address);
        for (size_t i = 0; i < operations.count; i++) perform(&work, &operations.all[i]);
        rest = (struct lp_code){rest.bytes + length, rest.size - length, rest.address + length};
    }
    free(work.kept.items);
    lp_map_free(&work.labels);
}

void lp_facts_free(struct lp_facts *facts) {
    free(facts->calls.items);
    free(facts->accesses.items);
    free(facts->numbers.items);
}
