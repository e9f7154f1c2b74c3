#include "src/report/profile.h"

static const struct lp_cost_unit cpu_time = {"CPU", "SELF CPU", "CPU time", lp_show_time};
static const struct lp_cost_unit instructions = {"INSTRUCTIONS", "INSTRUCTIONS", "instructions",
                                                 lp_show_count};

static enum lp_origin origin_at(const struct lp_names *names, uint32_t stack) {
    return lp_function_of(names, lp_frame_of(names, stack)->function)->origin;
}

static uint32_t without_interpreter(struct lp_names *names, uint32_t stack) {
    uint32_t path[LP_MAX_DEPTH], shown = 0;
    for (size_t depth = lp_stack_path(names, stack, path); depth--;) {
        struct lp_frame frame = *lp_frame_of(names, path[depth]);
        if (origin_at(names, path[depth]) == LP_FROM_INTERPRETER) continue;
        shown = shown == frame.caller ? path[depth]
                                      : lp_names_stack(names, shown, frame.function, frame.line);
    }
    return shown;
}

uint32_t lp_detailed_stack(struct lp_names *names, uint32_t stack, uint32_t native,
                           enum lp_detail detail) {
    if (detail == LP_NATIVE_FRAMES) native = without_interpreter(names, native);
    return native && detail != LP_LUA_FRAMES ? native : stack;
}

uint32_t lp_doubtful_frame(const struct lp_names *names, uint32_t stack) {
    for (uint32_t at = stack; at; at = lp_frame_of(names, at)->caller)
        if (origin_at(names, at) <= LP_FROM_C) return at;
    return stack;
}

struct lp_entry_cost lp_cost_of(uint64_t amount, unsigned sample_flags) {
    return (struct lp_entry_cost){amount, sample_flags & LP_SAMPLE_ESTIMATED ? amount : 0,
                                  lp_doubts_function(sample_flags) ? amount : 0};
}

void lp_profile_add(struct lp_profile *profile, uint32_t stack, uint32_t native,
                    struct lp_entry_cost cost) {
    profile->total += cost.amount;
    if (!stack || !(cost.amount || cost.calls)) return;
    uint32_t number = lp_map_get(&profile->index, lp_pair(stack, native));
    if (!number) {
        *LP_APPEND(profile->entries) = (struct lp_profile_entry){
            {[LP_LUA_FRAMES] = stack, [LP_INTERPRETER_FRAMES] = native ? native : stack}};
        number = (uint32_t)profile->entries.count;
        lp_map_put(&profile->index, lp_pair(stack, native), number);
    }
    struct lp_entry_cost *sum = &profile->entries.items[number - 1].cost;
    sum->amount += cost.amount;
    sum->doubtful_line += cost.doubtful_line;
    sum->doubtful_function += cost.doubtful_function;
    sum->calls += cost.calls;
    profile->has_calls |= cost.calls > 0;
    profile->has_native |= native != 0;
}

void lp_profile_finish(struct lp_profile *profile) {
    LP_EACH (entry, profile->entries)
        entry->stacks[LP_NATIVE_FRAMES] =
            lp_detailed_stack(profile->names, entry->stacks[LP_LUA_FRAMES],
                              entry->stacks[LP_INTERPRETER_FRAMES], LP_NATIVE_FRAMES);
    lp_map_free(&profile->index);
}

void lp_profile_free(struct lp_profile *profile) {
    free(profile->entries.items);
    lp_map_free(&profile->index);
}

struct lp_profile lp_profile_of_instructions(const struct lp_functions *functions) {
    struct lp_profile profile = {functions->names, &instructions, .lacks_lines = true};
    for (uint32_t stack = 0; stack < functions->stacks.count; stack++) {
        const struct lp_stack_total *total = &functions->stacks.items[stack];
        lp_profile_add(&profile, stack, 0,
                       (struct lp_entry_cost){total->instructions, .calls = total->calls});
    }
    lp_profile_finish(&profile);
    return profile;
}

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_cpu_profile *cpu = (struct lp_cpu_profile *)observer;
    (void)thread;
    if (sample->stack)
        lp_profile_add(&cpu->profile, sample->stack, sample->native,
                       lp_cost_of(sample->cpu_ns, sample->flags));
    else
        *LP_AT(cpu->unsampled_ns, sample->body) += sample->cpu_ns;
}

/* Of time that was not sampled we know the coroutine's body, but not the line. */
static void on_finish(struct lp_observer *observer) {
    struct lp_cpu_profile *cpu = (struct lp_cpu_profile *)observer;
    struct lp_names *names = cpu->profile.names;
    for (uint32_t body = 0; body < cpu->unsampled_ns.count; body++) {
        struct lp_entry_cost cost = {cpu->unsampled_ns.items[body]};
        if (!cost.amount) continue;
        uint32_t lineless =
            body ? lp_names_stack(names, 0, lp_frame_of(names, body)->function, 0) : 0;
        lp_profile_add(&cpu->profile, lp_names_unsampled(names, lineless), 0, cost);
    }
    lp_profile_finish(&cpu->profile);
}

void lp_cpu_profile_init(struct lp_cpu_profile *cpu, struct lp_model *model) {
    *cpu = (struct lp_cpu_profile){{.sample = on_sample, .finish = on_finish},
                                   {&model->names, &cpu_time}};
    lp_model_observe(model, &cpu->observer);
}

void lp_cpu_profile_free(struct lp_cpu_profile *cpu) {
    lp_profile_free(&cpu->profile);
    free(cpu->unsampled_ns.items);
}
