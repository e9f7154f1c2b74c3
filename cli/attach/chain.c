#include "cli/attach/chain.h"

#include <string.h>

#include "cli/native/rules.h"
#include "src/search/returns.h"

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

/* Returns whether `registers` have become the caller's. */
static bool add_frame(struct lp_chain *chain, struct lp_objects *objects,
                      const struct lp_stack_copy *stack, uint64_t registers[LP_REGISTERS]) {
    struct lp_memory *memory = &objects->remote.memory;
    uint64_t pc = registers[LP_PC], caller[LP_REGISTERS];
    bool has_called = chain->count > 0;
    Dwfl_Module *module = dwfl_addrmodule(objects->dwfl, pc);
    chain->frames[chain->count++] = pc - has_called;
    if (lp_machine_is_signal_return(memory, pc)) {
        chain->end = LP_CHAIN_IN_HANDLER;
        return false;
    }
    struct lp_unwind_rule rule =
        module ? rule_at(objects, module, pc, has_called) : (struct lp_unwind_rule){0};
    if (rule.kind == LP_RULE_CALLED && lp_rule_follow(&rule, stack, registers, caller)) {
        memcpy(registers, caller, sizeof caller);
        return true;
    }
    if (module && !rule.kind && !has_called) chain->count = 0;
    chain->end = rule.kind == LP_RULE_INTERRUPTED             ? LP_CHAIN_IN_HANDLER
                 : has_called && !lp_follows_call(memory, pc) ? LP_CHAIN_UNCALLED
                 : rule.kind == LP_RULE_OUTERMOST             ? LP_CHAIN_OUTERMOST
                                                              : LP_CHAIN_CUT;
    return false;
}

void lp_chain_read(struct lp_chain *chain, struct lp_objects *objects, pid_t tid,
                   const struct lp_position *position) {
    struct lp_stack_copy stack = copy_stack(&objects->maps, tid, position->sp);
    uint64_t registers[LP_REGISTERS] = {0};
    memcpy(registers, position->unwind, sizeof position->unwind);
    registers[LP_PC] = position->pc;
    *chain = (struct lp_chain){objects};
    lp_remote_look(&objects->remote, tid, NULL);
    while (chain->count < LP_LONGEST_CHAIN && add_frame(chain, objects, &stack, registers)) {
    }
}
