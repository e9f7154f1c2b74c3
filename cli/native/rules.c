#include "cli/native/rules.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "src/search/returns.h"

enum { FROM_FRAME = LP_REGISTERS, UNCHANGED };

#define RETURN_ADDRESS (LP_KEPT_REGISTERS - 1)
#define STUB_OPERATIONS 9 /* of the expression that the linker writes for its stubs */

static const uint8_t kept_registers[LP_KEPT_REGISTERS] = {LP_KEPT_BY_CALLEE, LP_RETURN_COLUMN};

bool lp_stack_word(const struct lp_stack_copy *stack, uint64_t address, uint64_t *word) {
    if (stack->size < sizeof *word || address - stack->address > stack->size - sizeof *word)
        return false;
    memcpy(word, stack->bytes + (address - stack->address), sizeof *word);
    return true;
}

static bool read_register_place(const Dwarf_Op *operation, struct lp_rule_place *place) {
    bool is_long = operation->atom == DW_OP_bregx;
    Dwarf_Word base = is_long ? operation->number : (Dwarf_Word)operation->atom - DW_OP_breg0;
    *place = (struct lp_rule_place){(uint8_t)base,
                                    (int32_t)(is_long ? operation->number2 : operation->number)};
    return base < LP_REGISTERS;
}

static bool read_frame(Dwarf_Frame *found, uint64_t address, struct lp_unwind_rule *rule) {
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(found, &operations, &count) != 0 || !count ||
        !read_register_place(operations, &rule->frame))
        return false;
    rule->frame_is_indirect = count == 2 && operations[1].atom == DW_OP_deref;
    if (count != STUB_OPERATIONS) return count == 1 || rule->frame_is_indirect;
    /* From some byte of each 16 on, a stub has pushed a word. */
    if (address % 16 >= (uint64_t)operations[4].atom - DW_OP_lit0) rule->frame.offset += 8;
    return true;
}

/* One that the tables do not mention is unchanged. libdw calls some of those undefined. */
static bool read_kept(Dwarf_Frame *found, int number, struct lp_rule_place *place) {
    Dwarf_Op room[3], *operations;
    size_t count;
    *place = (struct lp_rule_place){UNCHANGED, 0};
    if (dwarf_frame_register(found, number, room, &operations, &count) != 0) return false;
    if (!count) return true;
    if (operations[0].atom != DW_OP_call_frame_cfa || count > 2) return false;
    place->base = FROM_FRAME;
    if (count == 1) return true;
    if (operations[1].atom != DW_OP_plus_uconst) return read_register_place(&operations[1], place);
    place->offset = (int32_t)operations[1].number;
    return true;
}

/* Whether the tables say that there is no return address. libdw tells so by giving our own room. */
static bool is_outermost(Dwarf_Frame *found) {
    Dwarf_Op room[3], *operations;
    size_t count;
    return dwarf_frame_register(found, LP_RETURN_COLUMN, room, &operations, &count) == 0 &&
           !count && (LP_CALL_PUSHES_RETURN || operations);
}

struct lp_unwind_rule lp_rule_at(Dwarf_CFI *tables, uint64_t address) {
    struct lp_unwind_rule rule = {LP_RULE_UNKNOWN};
    Dwarf_Frame *found;
    bool is_signal = false;
    if (!tables || dwarf_cfi_addrframe(tables, address, &found) != 0) return rule;
    bool is_read =
        dwarf_frame_info(found, NULL, NULL, &is_signal) >= 0 && read_frame(found, address, &rule);
    for (size_t i = 0; is_read && i < LP_KEPT_REGISTERS; i++)
        is_read = read_kept(found, kept_registers[i], &rule.kept[i]);
    if (is_read)
        rule.kind = is_outermost(found) ? LP_RULE_OUTERMOST
                    : is_signal         ? LP_RULE_INTERRUPTED
                                        : LP_RULE_CALLED;
    free(found);
    return rule;
}

struct lp_unwind_rule lp_rule_from_return(struct lp_memory *code, uint64_t pc, bool has_called) {
    struct lp_unwind_rules found;
    enum lp_return end = lp_find_return(code, pc, has_called, &found);
    if (end != LP_RETURN_FOUND)
        return (struct lp_unwind_rule){end == LP_RETURN_NEVER ? LP_RULE_OUTERMOST
                                                              : LP_RULE_UNKNOWN};
    struct lp_unwind_rule rule = {LP_RULE_CALLED, {found.cfa_register, (int32_t)found.cfa_offset}};
    for (size_t i = 0; i < LP_KEPT_REGISTERS; i++) {
        int32_t offset = found.saved_at[kept_registers[i]];
        rule.kept[i] = (struct lp_rule_place){offset ? FROM_FRAME : UNCHANGED, offset};
    }
    return rule;
}

struct lp_unwind_rule lp_rule_at_entry(void) {
    struct lp_unwind_rule rule = {LP_RULE_CALLED, {LP_SP, LP_CALL_PUSHES_RETURN ? 8 : 0}};
    for (size_t i = 0; i < LP_KEPT_REGISTERS; i++) rule.kept[i].base = UNCHANGED;
    if (LP_CALL_PUSHES_RETURN) rule.kept[RETURN_ADDRESS] = (struct lp_rule_place){FROM_FRAME, -8};
    return rule;
}

bool lp_rule_saves_at(const struct lp_unwind_rule *rule, uint64_t depth) {
    for (size_t i = 0; i < LP_KEPT_REGISTERS; i++)
        if (rule->kept[i].base == FROM_FRAME && (uint64_t)rule->kept[i].offset == -depth)
            return true;
    return false;
}

bool lp_rule_follow(const struct lp_unwind_rule *rule, const struct lp_stack_copy *stack,
                    const uint64_t registers[LP_REGISTERS], uint64_t caller[LP_REGISTERS]) {
    if (rule->kind < LP_RULE_CALLED) return false;
    uint64_t frame = registers[rule->frame.base] + (uint64_t)rule->frame.offset;
    if ((rule->frame_is_indirect && !lp_stack_word(stack, frame, &frame)) ||
        frame < registers[LP_SP] + LP_CALL_PUSHES_RETURN)
        return false;
    memset(caller, 0, LP_REGISTERS * sizeof *caller);
    caller[LP_SP] = frame;
    for (size_t i = 0; i < LP_KEPT_REGISTERS; i++) {
        struct lp_rule_place place = rule->kept[i];
        uint64_t *value = &caller[i == RETURN_ADDRESS ? LP_PC : kept_registers[i]];
        *value = registers[kept_registers[i]];
        if (place.base == UNCHANGED) continue;
        uint64_t at =
            (place.base == FROM_FRAME ? frame : registers[place.base]) + (uint64_t)place.offset;
        /* The tables still give the old place of a register that a return has popped. */
        bool is_popped = i != RETURN_ADDRESS && at < registers[LP_SP];
        if (!is_popped && !lp_stack_word(stack, at, value)) return false;
    }
    caller[LP_PC] = lp_unsigned_address(caller[LP_PC]);
    return true;
}
