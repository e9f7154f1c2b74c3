#include "src/model/memory.h"

#include "src/model/lives.h"
#include "src/model/notify.h"

#define RECENT 50e6 /* ns of a thread's past by which its preemptions are judged */

static void tell_pause(struct lp_model *model, const struct lp_thread *thread,
                       struct lp_pause pause) {
    LP_NOTIFY(model, pause, thread, thread->top ? &model->coroutines.items[thread->top] : NULL,
              &pause);
}

void lp_on_pause(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                 const struct lp_event *event) {
    (void)coroutine, (void)event;
    lp_lives_set_collecting(model, thread, true);
    thread->pause = (struct lp_pause){LP_MAX(model->now, model->window.begin)};
}

void lp_on_pause_end(struct lp_model *model, struct lp_thread *thread,
                     struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)coroutine;
    if (!thread->is_collecting) return;
    lp_lives_set_collecting(model, thread, false);
    thread->pause.end = model->now;
    thread->pause.stack = event->stack;
    if (!event->value) tell_pause(model, thread, thread->pause);
}

/* Brief steps are timed by the wall clock, so they hold their share of brief preemptions, such as
 * luaprof's own. A longer preemption makes a pause of its step. */
static uint64_t without_preemptions(const struct lp_model *model, struct lp_thread *thread,
                                    uint64_t wall_ns) {
    double ran =
        (double)(thread->ran_ns + (thread->state == LP_ON_CPU ? model->now - thread->since : 0));
    double preempted = (double)thread->preempted_ns;
    if (ran + preempted > RECENT) {
        thread->ran_ns /= 2;
        thread->preempted_ns /= 2;
    }
    return preempted ? (uint64_t)((double)wall_ns * ran / (ran + preempted)) : wall_ns;
}

void lp_on_steps(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                 const struct lp_event *event) {
    (void)coroutine;
    uint64_t total = LP_MIN(without_preemptions(model, thread, event->value),
                            lp_model_since(model, thread->born));
    tell_pause(model, thread,
               (struct lp_pause){model->now, model->now, total, LP_MIN(event->extra, total),
                                 event->stack});
}

void lp_on_collection(struct lp_model *model, struct lp_thread *thread,
                      struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)coroutine;
    struct lp_collection collection = {event->extra >> 1 & 0x7fff, (uint32_t)(event->extra >> 16),
                                       event->value, event->extra & 1};
    LP_NOTIFY(model, collection, thread, &collection);
}

void lp_on_live(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                const struct lp_event *event) {
    (void)thread, (void)coroutine;
    uint64_t *live = LP_AT(model->live, event->stack), before = *live;
    uint64_t size = (event->value >> 1) + (event->value & 1);
    *live = event->value & 1 ? before - LP_MIN(size, before) : before + size;
    if (event->extra)
        LP_NOTIFY(model, live, (int32_t)event->extra, event->stack, (int64_t)(*live - before));
}
