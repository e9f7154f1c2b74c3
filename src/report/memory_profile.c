#include "src/report/memory_profile.h"

static const struct lp_cost_unit units[] = {
    [LP_COLLECTING] = {"COLLECTING", "SELF", "time in the collector", lp_show_time},
    [LP_ALLOCATING] = {"ALLOCATED", "ALLOCATED", "sampled allocation", lp_show_bytes},
    [LP_KEEPING] = {"LIVE", "LIVE", "live bytes", lp_show_bytes}};

static uint64_t cost_at(const struct lp_memory_use *use, enum lp_memory_cost cost, uint32_t stack) {
    if (cost == LP_KEEPING) return lp_live_bytes(use->observer.model, stack);
    if (stack >= use->stacks.count) return 0;
    const struct lp_stack_memory *own = &use->stacks.items[stack];
    return cost == LP_COLLECTING ? own->gc_ns : own->allocated.bytes;
}

struct lp_profile lp_profile_of_memory(const struct lp_memory_use *use, struct lp_names *names,
                                       enum lp_memory_cost cost) {
    struct lp_profile profile = {names, &units[cost]};
    for (uint32_t stack = 0; stack < names->stacks.count; stack++)
        lp_profile_add(&profile, stack, 0, (struct lp_entry_cost){cost_at(use, cost, stack)});
    lp_profile_finish(&profile);
    return profile;
}

char *lp_memory_profile_heading(const struct lp_memory_use *use, enum lp_memory_cost cost,
                                uint64_t total) {
    uint64_t rate = use->observer.model->run.memory_rate;
    if (cost == LP_COLLECTING)
        return lp_format("%s in the collector, by the code that set it off",
                         lp_show_time(total).text);
    return lp_format("%s %s; a sample stands for %s, so figures under %s are rough",
                     lp_show_bytes(total).text, cost == LP_KEEPING ? "live" : "allocated",
                     lp_show_bytes(rate).text, lp_show_bytes(LP_FEW_MEMORY_SAMPLES * rate).text);
}
