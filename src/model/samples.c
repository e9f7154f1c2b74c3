#include "src/model/samples.h"

#include "src/model/charges.h"
#include "src/model/notify.h"

/* A sample stands for at most this many sampling periods, or this long. */
#define SAMPLE_REACH 20
#define LEAST_SAMPLE_REACH UINT64_C(50000000)

static struct lp_sample sample_of(const struct lp_coroutine *coroutine, uint32_t stack) {
    return (struct lp_sample){stack, .in_coroutine = coroutine,
                              .body = coroutine ? coroutine->body : 0, .coroutine = coroutine};
}

/* The sampler does not always know that a thread is asleep. */
void lp_on_sample(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                  const struct lp_event *event) {
    if (thread->state != LP_ON_CPU && thread->state != LP_RUNNABLE) return;
    struct lp_sample sample = sample_of(coroutine, event->stack), beyond = sample_of(coroutine, 0);
    uint64_t reach = SAMPLE_REACH * UINT64_C(1000000000) / LP_MAX(model->run.rate, 1);
    sample.flags = (unsigned)event->value;
    sample.native = (uint32_t)event->extra;
    lp_charge(model, thread);
    if (sample.stack) {
        uint64_t *owed = lp_unsampled(model, thread, coroutine ? coroutine->handle : 0);
        sample.cpu_ns = LP_MIN(*owed, LP_MAX(reach, LEAST_SAMPLE_REACH));
        beyond.cpu_ns = *owed - sample.cpu_ns;
        *owed = 0;
        if (beyond.cpu_ns) LP_NOTIFY(model, sample, thread, &beyond);
    }
    LP_NOTIFY(model, sample, thread, &sample);
}

void lp_on_weight(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                  const struct lp_event *event) {
    if ((event->extra & 0xff) >= LP_SUBSTANCES) return;
    struct lp_sample sample = sample_of(coroutine, event->stack);
    sample.substance = event->extra & 0xff;
    sample.block_size = event->extra >> 8;
    sample.amount = event->value;
    LP_NOTIFY(model, weight, thread, &sample);
}

void lp_on_counter(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                   const struct lp_event *event) {
    (void)thread, (void)coroutine;
    LP_NOTIFY(model, counter, event->text, (double)event->value);
}

void lp_on_stack_instructions(struct lp_model *model, struct lp_thread *thread,
                              struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)thread, (void)coroutine;
    LP_NOTIFY(model, stack_instructions, event->stack, event->value);
}

void lp_on_thread_instructions(struct lp_model *model, struct lp_thread *thread,
                               struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)coroutine;
    if (thread->top)
        LP_NOTIFY(model, coroutine_instructions, &model->coroutines.items[thread->top],
                  event->value);
}

void lp_samples_end(struct lp_model *model) {
    for (uint32_t body = 0; body < model->unsampled_ns.count; body++) {
        struct lp_sample rest = {0, 0, model->unsampled_ns.items[body], true, body};
        if (rest.cpu_ns) LP_NOTIFY(model, sample, NULL, &rest);
    }
}
