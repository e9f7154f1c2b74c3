#include "src/compare/side.h"

#include "src/compare/match.h"

void lp_side_init(struct lp_side *side) {
    *side = (struct lp_side){0};
    lp_names_init(&side->names);
}

void lp_side_free(struct lp_side *side) {
    LP_EACH (trial, side->trials) {
        free(trial->stacks.items);
        free(trial->bodies.items);
        free(trial->allocations.items);
    }
    free(side->trials.items);
    lp_names_free(&side->names);
}

static void add_stacks(struct lp_costs *costs, struct lp_import *import,
                       const struct lp_functions *functions, bool by_instructions) {
    for (uint32_t stack = 0; stack < functions->stacks.count; stack++) {
        const struct lp_stack_total *total = &functions->stacks.items[stack];
        uint64_t amount = by_instructions ? total->instructions : total->cpu_ns;
        if (!amount && !total->cpu_ns) continue;
        /* Only samples bring the source by which functions are matched, so theirs go in any case.
         */
        uint32_t copy =
            stack ? lp_import_stack(import, stack) : lp_names_stack(import->to, 0, 0, 0);
        uint64_t estimated = by_instructions ? 0 : total->estimated_ns;
        if (amount) *LP_APPEND(*costs) = (struct lp_cost){copy, amount, estimated};
    }
}

/* A wait with no Lua stack is an idle thread's, or a shell's for its child. */
static void add_waits(struct lp_costs *costs, struct lp_import *import,
                      const struct lp_totals *totals) {
    LP_EACH (wait, totals->waits) {
        if (!wait->stack) continue;
        char *name = lp_format("(asleep in %s)", wait->call[0] ? wait->call : "an unknown call");
        uint32_t stack = lp_names_remark(import->to, lp_import_stack(import, wait->stack), name);
        *LP_APPEND(*costs) = (struct lp_cost){stack, wait->tally.total_ns};
        free(name);
    }
}

static void add_allocations(struct lp_trial *trial, struct lp_import *import,
                            const struct lp_report *report) {
    if (lp_memory_doubt(&report->model.run, LP_ALLOCATING)) return;
    trial->memory_rate = report->model.run.memory_rate;
    for (uint32_t stack = 0; stack < report->memory.stacks.count; stack++) {
        struct lp_allocated allocated = report->memory.stacks.items[stack].allocated;
        if (allocated.bytes)
            *LP_APPEND(trial->allocations) =
                (struct lp_allocator){lp_import_stack(import, stack), allocated};
    }
}

static uint64_t time_in_c(const struct lp_names *names, const struct lp_functions *functions) {
    uint64_t sum = 0;
    LP_EACH (total, functions->functions)
        if (lp_function_of(names, total->function)->origin == LP_FROM_C) sum += total->self_ns;
    return sum;
}

void lp_side_add(struct lp_side *side, const struct lp_report *report,
                 const struct lp_elapsed *elapsed, bool by_instructions) {
    struct lp_import import = {&report->model.names, &side->names};
    struct lp_trial trial = {{elapsed->ns, elapsed->cpu_ns, report->functions.instructions}};
    trial.in_c_ns = time_in_c(&report->model.names, &report->functions);
    add_stacks(&trial.stacks, &import, &report->functions, by_instructions);
    if (!by_instructions) add_waits(&trial.stacks, &import, &report->totals);
    add_allocations(&trial, &import, report);
    LP_EACH (group, report->totals.groups) {
        uint64_t held = group->state_ns[LP_ON_CPU] + lp_asleep_ns(group->state_ns);
        *LP_APPEND(trial.bodies) = (struct lp_cost){lp_import_function(&import, group->body),
                                                    by_instructions ? group->instructions : held};
    }
    *LP_APPEND(side->trials) = trial;
    lp_import_free(&import);
}

void lp_side_translate(struct lp_side *base, struct lp_side *new) {
    struct lp_import import = {&base->names, &new->names};
    lp_match_functions(&import);
    LP_EACH (trial, base->trials) {
        LP_EACH (cost, trial->stacks) cost->id = lp_import_stack(&import, cost->id);
        LP_EACH (cost, trial->bodies) cost->id = lp_import_function(&import, cost->id);
        LP_EACH (each, trial->allocations) each->stack = lp_import_stack(&import, each->stack);
    }
    lp_import_free(&import);
}
