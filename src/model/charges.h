/* charges.h: gives a thread's CPU time to the zones that are open, and keeps it for the next
 * sample. */
#ifndef LP_MODEL_CHARGES_H
#define LP_MODEL_CHARGES_H

#include "src/model/entities.h"

/* Time goes to the innermost zone, which passes it on at its end. */
static inline void lp_zones_charge(struct lp_model *model, const struct lp_thread *thread,
                                   uint64_t ns) {
    model->zones.items[thread->zone].cpu_ns += ns;
    for (uint32_t at = thread->top; at; at = model->coroutines.items[at].resumer)
        model->zones.items[model->coroutines.items[at].zone].cpu_ns += ns;
}

static inline uint64_t *lp_unsampled(struct lp_model *model, struct lp_thread *thread,
                                     uint32_t coroutine) {
    return coroutine ? LP_AT(model->unsampled_ns, model->coroutines.items[coroutine].body)
                     : &thread->unsampled_ns;
}

/* Before the thread's state or its coroutine changes. */
LP_INLINE void lp_charge(struct lp_model *model, struct lp_thread *thread) {
    if (thread->state == LP_ON_CPU && model->needs_cpu) {
        uint64_t ns = lp_model_since(model, thread->accounted);
        *lp_unsampled(model, thread, thread->top) += ns;
        if (model->open_zones) lp_zones_charge(model, thread, ns);
    }
    thread->accounted = model->now;
}

#endif
