#include "src/report/functions.h"

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_functions *functions = (struct lp_functions *)observer;
    bool estimated = sample->flags & LP_SAMPLE_ESTIMATED;
    (void)thread;
    if (sample->stack)
        LP_AT(functions->stacks, sample->stack)->cpu_ns += sample->cpu_ns;
    else
        LP_AT(functions->stacks, sample->body)->unsampled_ns += sample->cpu_ns;
    if (lp_doubts_function(sample->flags))
        LP_AT(functions->stacks, sample->stack)->estimated_ns += sample->cpu_ns;
    functions->cpu_ns += sample->cpu_ns;
    functions->samples += sample->stack != 0;
    functions->estimated += estimated;
    functions->unjoined += (sample->flags & LP_SAMPLE_UNJOINED) != 0;
    functions->torn += (sample->flags & LP_SAMPLE_TORN) != 0;
}

static void on_instructions(struct lp_observer *observer, uint32_t stack, uint64_t count) {
    struct lp_functions *functions = (struct lp_functions *)observer;
    LP_AT(functions->stacks, stack)->instructions += count;
    functions->instructions += count;
}

static void on_calls(struct lp_observer *observer, const struct lp_thread *thread,
                     const struct lp_coroutine *coroutine, const struct lp_event *event) {
    struct lp_functions *functions = (struct lp_functions *)observer;
    (void)thread, (void)coroutine;
    if (event->kind != LP_EVENT_STACK_CALLS) return;
    LP_AT(functions->stacks, event->stack)->calls += event->value;
    functions->calls += event->value;
}

static int by_own_cost(const void *left, const void *right) {
    const struct lp_function_total *a = left, *b = right;
    if (a->self_instructions != b->self_instructions)
        return LP_DESCENDING(a->self_instructions, b->self_instructions);
    return a->self_ns != b->self_ns ? LP_DESCENDING(a->self_ns, b->self_ns)
                                    : LP_DESCENDING(a->total_ns, b->total_ns);
}

/* Until the list is cut, an item's `function` holds the last stack that was added to its total. */
static void add_stack(struct lp_functions *functions, uint32_t stack) {
    struct lp_stack_total time = functions->stacks.items[stack];
    for (uint32_t at = stack; at; at = lp_frame_of(functions->names, at)->caller) {
        struct lp_function_total *total =
            LP_AT(functions->functions, lp_frame_of(functions->names, at)->function);
        if (at == stack) {
            total->self_ns += time.cpu_ns;
            total->estimated_ns += time.estimated_ns;
            total->self_instructions += time.instructions;
            total->calls += time.calls;
        }
        if (total->function == stack) continue;
        total->total_ns += time.cpu_ns;
        total->total_instructions += time.instructions;
        total->function = stack;
    }
}

static void add_unsampled(struct lp_functions *functions) {
    for (uint32_t body = 0; body < functions->stacks.count; body++) {
        uint64_t time = functions->stacks.items[body].unsampled_ns;
        if (time)
            LP_AT(functions->stacks, lp_names_unsampled(functions->names, body))->cpu_ns += time;
    }
}

void lp_functions_rank(struct lp_functions *functions) {
    size_t kept = 0;
    add_unsampled(functions);
    for (uint32_t stack = 1; stack < functions->stacks.count; stack++) {
        const struct lp_stack_total *total = &functions->stacks.items[stack];
        if (total->cpu_ns || total->instructions || total->calls) add_stack(functions, stack);
    }
    LP_EACH (total, functions->functions) {
        total->function = (uint32_t)(total - functions->functions.items);
        if (total->total_ns || total->total_instructions || total->calls)
            functions->functions.items[kept++] = *total;
    }
    functions->functions.count = kept;
    LP_SORT(functions->functions, by_own_cost);
}

void lp_functions_restart(struct lp_functions *functions) {
    functions->stacks.count = functions->functions.count = 0;
    functions->samples = functions->torn = functions->unjoined = 0;
    functions->estimated = functions->cpu_ns = 0;
    functions->instructions = functions->calls = 0;
}

static void on_finish(struct lp_observer *observer) {
    lp_functions_rank((struct lp_functions *)observer);
}

void lp_functions_init(struct lp_functions *functions, struct lp_model *model) {
    *functions = (struct lp_functions){.observer = {.sample = on_sample,
                                                    .stack_instructions = on_instructions,
                                                    .told = on_calls,
                                                    .finish = on_finish},
                                       .names = &model->names};
    lp_model_observe(model, &functions->observer);
}

void lp_functions_free(struct lp_functions *functions) {
    free(functions->stacks.items);
    free(functions->functions.items);
}
