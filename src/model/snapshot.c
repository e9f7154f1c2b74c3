/* snapshot.c: retells a model's present as events, so that a segment can be read alone. */
#include "src/model/model.h"
#include "src/model/vms.h"

static void put(const struct lp_model *model, struct lp_sink *sink, struct lp_event event) {
    event.time = model->now;
    sink->put(sink, &event);
}

static void put_zones(const struct lp_model *model, struct lp_sink *sink, uint32_t innermost,
                      struct lp_event owner) {
    LP_ARRAY(uint32_t) paths = {0};
    for (uint32_t at = innermost; at; at = model->zones.items[at].outer)
        *LP_APPEND(paths) = model->zones.items[at].path;
    owner.kind = LP_EVENT_ZONE;
    while (paths.count) {
        owner.stack = paths.items[--paths.count];
        put(model, sink, owner);
    }
    free(paths.items);
}

static void put_coroutine(const struct lp_model *model, const struct lp_coroutine *coroutine,
                          struct lp_sink *sink) {
    put(model, sink,
        (struct lp_event){.kind = LP_EVENT_COROUTINE,
                          .coroutine = coroutine->handle,
                          .stack = coroutine->body,
                          .value = lp_pair(coroutine->vm, (uint32_t)coroutine->pid),
                          .extra = coroutine->number});
    if (coroutine->state == LP_SUSPENDED && coroutine->has_yielded)
        put(model, sink,
            (struct lp_event){
                .kind = LP_EVENT_YIELD, .coroutine = coroutine->handle, .stack = coroutine->stack});
    if (coroutine->state == LP_UNKNOWN)
        put(model, sink,
            (struct lp_event){.kind = LP_EVENT_ENTER,
                              .coroutine = coroutine->handle,
                              .value = coroutine->has_yielded});
    if (coroutine->is_held)
        put(model, sink, (struct lp_event){.kind = LP_EVENT_HELD, .coroutine = coroutine->handle});
    if (coroutine->label)
        put(model, sink,
            (struct lp_event){.kind = LP_EVENT_COROUTINE_NAME,
                              .coroutine = coroutine->handle,
                              .stack = coroutine->label});
    if (coroutine->handler)
        put(model, sink,
            (struct lp_event){0, LP_EVENT_HANDLER, 0, coroutine->handle, coroutine->handler});
    put_zones(model, sink, coroutine->zone, (struct lp_event){.coroutine = coroutine->handle});
}

static void put_running(const struct lp_model *model, const struct lp_thread *thread,
                        struct lp_sink *sink) {
    LP_ARRAY(uint32_t) chain = {0};
    for (uint32_t at = thread->top; at; at = model->coroutines.items[at].resumer)
        *LP_APPEND(chain) = at;
    while (chain.count) {
        uint32_t handle = chain.items[--chain.count];
        put(model, sink,
            (struct lp_event){0, LP_EVENT_ENTER, thread->handle, handle,
                              .value = model->coroutines.items[handle].has_yielded});
    }
    free(chain.items);
}

static void put_thread(const struct lp_model *model, const struct lp_thread *thread,
                       struct lp_sink *sink) {
    uint32_t handle = thread->handle;
    put(model, sink,
        (struct lp_event){0, LP_EVENT_THREAD, handle, .value = (uint32_t)thread->pid,
                          .extra = (uint32_t)thread->tid});
    put(model, sink, (struct lp_event){0, LP_EVENT_THREAD_NAME, handle, .text = thread->name});
    if (thread->in_gap) put(model, sink, (struct lp_event){0, LP_EVENT_GAP, handle, .value = 1});
    put(model, sink, (struct lp_event){0, LP_EVENT_CPU, handle, .value = thread->cpu});
    if (model->now) put(model, sink, (struct lp_event){0, LP_EVENT_UNDER_WAY, handle});
    if (thread->calls)
        put(model, sink, (struct lp_event){0, LP_EVENT_DEPTH, handle, .value = thread->calls});
    if (thread->vm)
        put(model, sink, (struct lp_event){0, LP_EVENT_THREAD_VM, handle, .value = thread->vm});
    put_running(model, thread, sink);
    put_zones(model, sink, thread->zone, (struct lp_event){.thread = handle});
    if (thread->is_collecting) put(model, sink, (struct lp_event){0, LP_EVENT_PAUSE, handle});
    if (!thread->wait.call) return;
    char *text = lp_format("%s\n%s", thread->wait.call, thread->wait.target);
    put(model, sink,
        (struct lp_event){0, LP_EVENT_WAIT, handle, .stack = thread->wait.stack,
                          .value =
                              thread->wait.kind | (thread->wait.is_input ? LP_WAIT_ON_INPUT : 0),
                          .text = text});
    free(text);
}

void lp_model_snapshot(const struct lp_model *model, struct lp_sink *sink) {
    lp_run_snapshot(&model->run, model->now, sink);
    LP_EACH (vm, model->vms)
        if (vm->is_open) put(model, sink, lp_vm_event(0, (uint32_t)(vm - model->vms.items), vm));
    LP_EACH (coroutine, model->coroutines)
        if (coroutine->ordinal) put_coroutine(model, coroutine, sink);
    LP_EACH (thread, model->threads)
        if (thread->ordinal) put_thread(model, thread, sink);
    LP_EACH (gauge, model->gauges)
        put(model, sink,
            (struct lp_event){.kind = LP_EVENT_GAUGE,
                              .stack = gauge->label,
                              .value = lp_gauge_bits(gauge->value)});
    for (uint32_t stack = 0; stack < model->live.count; stack++)
        if (model->live.items[stack])
            put(model, sink,
                (struct lp_event){.kind = LP_EVENT_LIVE,
                                  .stack = stack,
                                  .value = lp_signed_bits((int64_t)model->live.items[stack])});
    for (struct lp_observer *observer = model->observers; observer; observer = observer->next)
        if (observer->retell) observer->retell(observer, sink);
}
