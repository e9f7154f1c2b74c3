#include "src/model/model.h"

#include <string.h>

#include "src/model/annotations.h"
#include "src/model/memory.h"
#include "src/model/notify.h"
#include "src/model/samples.h"
#include "src/model/vms.h"

/* A Lua may be told of this long before the first thread of its process. */
#define THREAD_FOLLOWS UINT64_C(1000000000)

void lp_model_init(struct lp_model *model, struct lp_window window) {
    *model = (struct lp_model){.window = window};
    lp_names_init(&model->names);
}

void lp_model_observe(struct lp_model *model, struct lp_observer *observer) {
    observer->model = model;
    observer->next = model->observers;
    model->observers = observer;
    for (size_t number = 0; number < LP_COUNT(model->audiences); number++) {
        struct lp_observer **audience = model->audiences[number];
        void (*callback)(void);
        memcpy(&callback, (char *)observer + number * sizeof callback, sizeof callback);
        if (!callback) continue;
        if (audience[LP_MAX_OBSERVERS - 1]) abort();
        memmove(audience + 1, audience, LP_MAX_OBSERVERS * sizeof *audience);
        audience[0] = observer;
    }
    model->needs_cpu |= observer->sample || observer->zone;
    model->needs_steps |= !observer->whole_slice &&
                          (observer->coroutine_span || observer->resume || observer->slice_end);
}

static void lp_on_tell(struct lp_model *model, struct lp_thread *thread,
                       struct lp_coroutine *coroutine, const struct lp_event *event) {
    LP_NOTIFY(model, told, thread, coroutine, event);
}

static void lp_on_recall(struct lp_model *model, struct lp_thread *thread,
                         struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)thread, (void)coroutine;
    for (struct lp_observer *observer = model->observers; observer; observer = observer->next)
        if (observer->recall) observer->recall(observer, event);
}

static void lp_on_loop(struct lp_model *model, struct lp_thread *thread,
                       struct lp_coroutine *coroutine, const struct lp_event *event) {
    if (coroutine || !event->coroutine) lp_on_recall(model, thread, coroutine, event);
}

void lp_model_apply(struct lp_model *model, const struct lp_event *event) {
    static lp_applier *const appliers[LP_EVENT_COUNT] = {
#define LP_FACT(name, fields, applier)
#define LP_EVENT(name, fields, applier) [LP_EVENT_##name] = lp_on_##applier,
#include "src/wire/events.def"
    };
    bool is_outside = event->time < model->window.begin || event->time > model->window.end;
    if (appliers[event->kind])
        lp_lives_apply(model, event, appliers[event->kind]);
    else if (event->kind != LP_EVENT_LOST || !is_outside)
        lp_run_apply(&model->run, event);
}

void lp_model_finish(struct lp_model *model, uint64_t time) {
    model->is_cut_short = time > model->window.end;
    lp_lives_end(model, LP_MIN(time, model->window.end));
    lp_samples_end(model);
    for (struct lp_observer *observer = model->observers; observer; observer = observer->next)
        if (observer->finish) observer->finish(observer);
    free(model->coroutines.items); /* a second replay may need the room */
    memset(&model->coroutines, 0, sizeof model->coroutines);
}

void lp_model_forget_runtimes(struct lp_model *model) {
    struct lp_map live = {0};
    size_t kept = 0;
    LP_EACH (thread, model->threads)
        if (thread->ordinal) lp_map_put(&live, (uint32_t)thread->pid, 1);
    LP_EACH (runtime, model->run.runtimes)
        if (lp_map_get(&live, (uint32_t)runtime->pid) ||
            model->now < runtime->time + THREAD_FOLLOWS ||
            (!kept && runtime == model->run.runtimes.items + model->run.runtimes.count - 1))
            model->run.runtimes.items[kept++] = *runtime;
        else
            free(runtime->version);
    model->run.runtimes.count = kept;
    lp_map_free(&live);
}

void lp_model_free(struct lp_model *model) {
    LP_EACH (thread, model->threads) free(thread->wait.call);
    free(model->unsampled_ns.items);
    free(model->live.items);
    free(model->vms.items);
    free(model->zones.items);
    free(model->gauges.items);
    lp_map_free(&model->gauge_index);
    free(model->threads.items);
    free(model->coroutines.items);
    lp_run_free(&model->run);
    lp_names_free(&model->names);
}
