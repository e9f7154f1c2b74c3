#include "cli/attach/chain.h"

#include <string.h>

#include "cli/native/rules.h"

#define MOST_STACK (1 << 20)

static struct lp_stack_copy copy_stack(const struct lp_maps *maps, pid_t tid, uint64_t sp) {
    static unsigned char bytes[MOST_STACK];
    const struct lp_mapping *stack = lp_mapping_at(maps, sp);
    size_t size = stack ? LP_MIN(stack->end - sp, sizeof bytes) : 0;
    return (struct lp_stack_copy){sp, lp_fetch(tid, sp, bytes, size) ? size : 0, bytes};
}

static struct lp_unwind_rule rule_at(struct lp_objects *objects, Dwfl_Module *module, uint64_t pc,
                                     bool has_called) {
    Dwarf_Addr bias = 0;
    Dwarf_CFI *tables = dwfl_module_eh_cfi(module, &bias);
    struct lp_unwind_rule rule = lp_rule_at(tables, pc - has_called - bias);
    return rule.kind ? rule : lp_rule_from_return(&objects->remote.memory, pc, has_called);
}

void lp_chain_read(struct lp_chain *chain, struct lp_objects *objects, pid_t tid,
                   const struct lp_position *position) {
    struct lp_stack_copy stack = copy_stack(&objects->maps, tid, position->sp);
    uint64_t registers[LP_REGISTERS] = {0}, caller[LP_REGISTERS];
    memcpy(registers, position->unwind, sizeof position->unwind);
    registers[LP_PC] = position->pc;
    *chain = (struct lp_chain){objects};
    lp_remote_look(&objects->remote, tid, NULL);
    while (chain->count < LP_LONGEST_CHAIN) {
        uint64_t pc = registers[LP_PC];
        bool has_called = chain->count > 0;
        Dwfl_Module *module = dwfl_addrmodule(objects->dwfl, pc);
        chain->frames[chain->count++] = pc - has_called;
        chain->is_in_handler = lp_machine_is_signal_return(&objects->remote.memory, pc);
        if (!module || chain->is_in_handler) return;
        struct lp_unwind_rule rule = rule_at(objects, module, pc, has_called);
        chain->has_no_caller = rule.kind == LP_RULE_OUTERMOST;
        chain->is_in_handler = rule.kind == LP_RULE_INTERRUPTED;
        if (!rule.kind && !has_called) chain->count = 0;
        if (rule.kind != LP_RULE_CALLED || !lp_rule_follow(&rule, &stack, registers, caller) ||
            !caller[LP_PC])
            return;
        memcpy(registers, caller, sizeof caller);
    }
}
