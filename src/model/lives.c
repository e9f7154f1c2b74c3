#include "src/model/lives.h"

#include <stdio.h>
#include <string.h>

#include "src/model/annotations.h"
#include "src/model/charges.h"
#include "src/model/notify.h"

#define MAX_CALLS 1000    /* Lua allows 200 */
#define BRIEF_STEP 100000 /* ns; a longer step of the collector is a pause */

static inline struct lp_thread *thread_at(const struct lp_model *model, uint32_t handle) {
    bool live = handle < model->threads.count && model->threads.items[handle].ordinal;
    return live ? &model->threads.items[handle] : NULL;
}

static inline struct lp_coroutine *coroutine_at(const struct lp_model *model, uint32_t handle) {
    bool live = handle < model->coroutines.count && model->coroutines.items[handle].ordinal;
    return live ? &model->coroutines.items[handle] : NULL;
}

static inline struct lp_span thread_span(const struct lp_model *model,
                                         const struct lp_thread *thread, uint64_t since) {
    bool waits =
        thread->wait.call && thread->cpu == LP_CPU_ASLEEP && lp_state_is_asleep(thread->state);
    return (struct lp_span){LP_MAX(since, model->window.begin),
                            model->now,
                            thread->state,
                            waits ? thread->wait.stack : 0,
                            waits ? &thread->wait : NULL,
                            thread->is_collecting};
}

LP_INLINE void close_span(struct lp_model *model, struct lp_coroutine *coroutine) {
    if (LP_IS_HEARD(model, coroutine_span)) {
        struct lp_span span = {LP_MAX(coroutine->since, model->window.begin), model->now,
                               coroutine->state, 0, NULL};
        if (span.state == LP_SUSPENDED) span.stack = coroutine->stack;
        if (span.state == LP_ON_CPU)
            span = thread_span(model, &model->threads.items[coroutine->thread], coroutine->since);
        LP_NOTIFY(model, coroutine_span, coroutine, &span);
    }
    coroutine->since = model->now;
}

static void add_to_steps(const struct lp_model *model, struct lp_thread *thread) {
    uint64_t length = model->now - thread->since;
    if (thread->state == LP_ON_CPU) thread->ran_ns += length;
    if (thread->state == LP_RUNNABLE && length < BRIEF_STEP) thread->preempted_ns += length;
}

static void add_to_pause(const struct lp_model *model, struct lp_thread *thread) {
    uint64_t length = lp_model_since(model, thread->since);
    if (thread->state == LP_ON_CPU) thread->pause.cpu_ns += length;
    if (thread->state == LP_ON_CPU || (thread->cpu == LP_CPU_ASLEEP && !thread->in_gap))
        thread->pause.longest_ns += length;
}

/* Closes the span of the thread, and of the coroutine that holds it. */
static void close_thread_span(struct lp_model *model, struct lp_thread *thread) {
    struct lp_span span = thread_span(model, thread, thread->since);
    if (span.wait) thread->wait.asleep_ns += lp_model_since(model, thread->since);
    if (thread->is_collecting)
        add_to_pause(model, thread);
    else
        add_to_steps(model, thread);
    lp_charge(model, thread);
    if (thread->top) close_span(model, &model->coroutines.items[thread->top]);
    LP_NOTIFY(model, thread_span, thread, &span);
    thread->since = model->now;
}

void lp_lives_set_collecting(struct lp_model *model, struct lp_thread *thread, bool is_collecting) {
    close_thread_span(model, thread);
    thread->is_collecting = is_collecting;
}

static enum lp_state state_of(const struct lp_thread *thread) {
    if (thread->in_gap || thread->cpu == LP_CPU_UNKNOWN) return LP_UNKNOWN;
    if (thread->cpu == LP_CPU_STOPPED) return LP_BLOCKED;
    if (thread->cpu != LP_CPU_ASLEEP)
        return thread->cpu == LP_CPU_RUNNING ? LP_ON_CPU : LP_RUNNABLE;
    return lp_state_of_call(thread->wait.kind);
}

/* A stop looks like other sleeps, but is no part of a wait. */
static void update_state(struct lp_model *model, struct lp_thread *thread, enum lp_cpu cpu) {
    struct lp_thread changed = {.cpu = cpu, .in_gap = thread->in_gap, .wait = thread->wait};
    enum lp_state state = state_of(&changed);
    if (state != thread->state || (cpu == LP_CPU_STOPPED) != (thread->cpu == LP_CPU_STOPPED))
        close_thread_span(model, thread);
    thread->cpu = cpu;
    thread->state = state;
}

static enum lp_call_kind kind_of(const struct lp_event *event) {
    uint64_t kind = event->value & ~(uint64_t)LP_WAIT_ON_INPUT;
    return kind < LP_KIND_COUNT ? kind : LP_KIND_OTHER;
}

static void end_wait(struct lp_model *model, struct lp_thread *thread) {
    if (!thread->wait.call) return;
    if (lp_state_is_asleep(thread->state)) close_thread_span(model, thread);
    LP_NOTIFY(model, wait_end, thread);
    free(thread->wait.call);
    thread->wait = (struct lp_wait){0};
    thread->state = state_of(thread);
}

/* Takes a coroutine off its thread. With C fibers it need not be the last one resumed. */
LP_INLINE void leave_thread(struct lp_model *model, struct lp_coroutine *coroutine) {
    struct lp_thread *thread = &model->threads.items[coroutine->thread];
    struct lp_coroutine *all = model->coroutines.items, *resumer = &all[coroutine->resumer];
    lp_charge(model, thread);
    LP_NOTIFY(model, slice_end, thread, coroutine);
    if (thread->top != coroutine->handle) {
        all[coroutine->resumed].resumer = coroutine->resumer;
        resumer->resumed = coroutine->resumed;
    } else {
        if (coroutine->resumer) {
            close_span(model, resumer);
            resumer->state = LP_ON_CPU;
        }
        thread->top = coroutine->resumer;
    }
    uint64_t slice = lp_model_since(model, coroutine->slice_begin);
    coroutine->longest_slice = LP_MAX(coroutine->longest_slice, slice);
    coroutine->thread = coroutine->resumer = 0;
    thread->resumes--;
}

/* Closes the coroutine's span, and whatever it was doing on a thread. */
LP_INLINE void stop(struct lp_model *model, struct lp_coroutine *coroutine) {
    struct lp_thread *thread = &model->threads.items[coroutine->thread];
    if (coroutine->state == LP_ON_CPU && thread->wait.call) end_wait(model, thread);
    close_span(model, coroutine);
    if (coroutine->thread) leave_thread(model, coroutine);
}

LP_INLINE void enter(struct lp_model *model, struct lp_thread *thread,
                     struct lp_coroutine *coroutine, bool is_resume) {
    if (is_resume && thread->wait.call) end_wait(model, thread);
    if (is_resume) LP_NOTIFY(model, resume, thread, coroutine);
    stop(model, coroutine);
    lp_charge(model, thread);
    coroutine->is_held = false;
    if (thread->top) {
        struct lp_coroutine *resumer = &model->coroutines.items[thread->top];
        close_span(model, resumer);
        resumer->state = LP_RESUMING;
        resumer->resumed = coroutine->handle;
    }
    coroutine->state = LP_ON_CPU;
    coroutine->thread = thread->handle;
    coroutine->resumer = thread->top;
    coroutine->slice_begin = model->now;
    coroutine->resumes += is_resume && model->now >= model->window.begin;
    thread->top = coroutine->handle;
    thread->resumes++;
}

LP_INLINE void suspend(struct lp_model *model, struct lp_coroutine *coroutine, uint32_t stack) {
    stop(model, coroutine);
    coroutine->state = LP_SUSPENDED;
    coroutine->stack = stack;
    coroutine->has_yielded = true;
}

static void lose(struct lp_model *model, struct lp_coroutine *coroutine) {
    stop(model, coroutine);
    lp_zones_end(model, NULL, coroutine, LP_ZONE_CUT);
    coroutine->state = LP_UNKNOWN;
}

/* What becomes of the thread's coroutines will not be recorded. */
static void lose_coroutines(struct lp_model *model, struct lp_thread *thread) {
    end_wait(model, thread);
    while (thread->top) lose(model, &model->coroutines.items[thread->top]);
}

/* In a gap a thread may run any coroutine of its process, and end that one's zones unseen. */
static void cut_zones(struct lp_model *model, struct lp_thread *thread) {
    lp_zones_end(model, thread, NULL, LP_ZONE_CUT);
    for (size_t i = 0; model->open_zones && i < model->coroutines.count; i++) {
        struct lp_coroutine *coroutine = &model->coroutines.items[i];
        if (coroutine->zone && !coroutine->thread && coroutine->pid == thread->pid)
            lp_zones_end(model, NULL, coroutine, LP_ZONE_CUT);
    }
}

static void end_coroutine(struct lp_model *model, struct lp_coroutine *coroutine,
                          enum lp_fate fate) {
    static const enum lp_zone_ending endings[] = {[LP_FATE_FINISHED] = LP_ZONE_UNBALANCED,
                                                  [LP_FATE_FAILED] = LP_ZONE_FAILED,
                                                  [LP_FATE_COLLECTED] = LP_ZONE_CUT,
                                                  [LP_FATE_OUTLIVED] = LP_ZONE_CUT};
    if (fate == LP_FATE_COLLECTED && coroutine->state == LP_SUSPENDED)
        lp_zones_drop(model, coroutine);
    stop(model, coroutine);
    if (coroutine->zone) lp_zones_end(model, NULL, coroutine, endings[fate]);
    LP_NOTIFY(model, coroutine_end, coroutine, fate);
    coroutine->ordinal = 0;
    model->live_coroutines--;
}

static void end_thread(struct lp_model *model, struct lp_thread *thread) {
    lose_coroutines(model, thread);
    close_thread_span(model, thread);
    lp_zones_end(model, thread, NULL, LP_ZONE_OUTLIVED);
    LP_NOTIFY(model, sample, thread, &(struct lp_sample){.cpu_ns = thread->unsampled_ns});
    LP_NOTIFY(model, thread_end, thread);
    thread->ordinal = 0;
}

/* A gauge that was set before the window has its value from the window's start. */
static inline void pass_to(struct lp_model *model, uint64_t time) {
    if (__builtin_expect(model->now < model->window.begin, 0) && time >= model->window.begin) {
        model->now = model->window.begin;
        lp_gauges_repeat(model);
    }
    model->now = LP_MAX(model->now, time);
}

static inline bool advance(struct lp_model *model, uint64_t time) {
    if (time >= model->window.end) return false;
    pass_to(model, time);
    model->events += model->now >= model->window.begin;
    return true;
}

void lp_model_resume(struct lp_model *model, uint64_t time, uint32_t thread_handle,
                     uint32_t handle) {
    if (!advance(model, time)) return;
    struct lp_thread *thread = thread_at(model, thread_handle);
    struct lp_coroutine *coroutine = coroutine_at(model, handle);
    if (thread && coroutine) enter(model, thread, coroutine, true);
    if (!thread_handle && coroutine) lose(model, coroutine);
}

void lp_model_yield(struct lp_model *model, uint64_t time, uint32_t handle, uint32_t stack) {
    struct lp_coroutine *coroutine = coroutine_at(model, handle);
    if (advance(model, time) && coroutine) suspend(model, coroutine, stack);
}

/* Within the window, a thread that runs nothing else takes up a coroutine that was suspended. */
static inline bool is_plain(const struct lp_model *model, const struct lp_whole_slice *slice,
                            const struct lp_thread *thread, const struct lp_coroutine *coroutine) {
    return model->window.begin <= model->now && model->now <= slice->begin &&
           slice->end < model->window.end && !model->open_zones && thread && !thread->top &&
           !thread->wait.call && !thread->is_collecting && thread->state == LP_ON_CPU &&
           coroutine && coroutine->state == LP_SUSPENDED;
}

static inline bool is_refused(const struct lp_model *model, const struct lp_coroutine *coroutine,
                              const struct lp_whole_slice *slice) {
    for (struct lp_observer *const *each = LP_AUDIENCE(model, refuses_slice); *each; each++)
        if ((*each)->refuses_slice(*each, coroutine, slice)) return true;
    return false;
}

void lp_model_slice(struct lp_model *model, const struct lp_whole_slice *slice) {
    struct lp_thread *thread = thread_at(model, slice->thread);
    struct lp_coroutine *coroutine = coroutine_at(model, slice->coroutine);
    if (model->needs_steps || !is_plain(model, slice, thread, coroutine) ||
        is_refused(model, coroutine, slice)) {
        lp_model_resume(model, slice->begin, slice->thread, slice->coroutine);
        lp_model_yield(model, slice->end, slice->coroutine, slice->stack);
        return;
    }
    LP_NOTIFY(model, whole_slice, coroutine, slice);
    uint64_t length = slice->end - slice->begin;
    if (model->needs_cpu) {
        thread->unsampled_ns += slice->begin - LP_MAX(thread->accounted, model->window.begin);
        *LP_AT(model->unsampled_ns, coroutine->body) += length;
    }
    model->events += 2;
    model->now = thread->accounted = coroutine->since = slice->end;
    coroutine->slice_begin = slice->begin;
    coroutine->resumes++;
    coroutine->longest_slice = LP_MAX(coroutine->longest_slice, length);
    coroutine->stack = slice->stack;
    coroutine->has_yielded = true;
    coroutine->is_held = false;
}

void lp_lives_apply(struct lp_model *model, const struct lp_event *event, lp_applier *applier) {
    if (!advance(model, event->time)) return;
    struct lp_thread *thread = thread_at(model, event->thread);
    struct lp_coroutine *coroutine = coroutine_at(model, event->coroutine);
    if ((thread || !lp_event_has(event->kind, LP_OF_THREAD)) &&
        (coroutine || !lp_event_has(event->kind, LP_OF_COROUTINE)))
        applier(model, thread, coroutine, event);
}

void lp_lives_end(struct lp_model *model, uint64_t time) {
    pass_to(model, time);
    model->window.end = LP_MAX(model->now, model->window.begin);
    LP_EACH (coroutine, model->coroutines)
        if (coroutine->ordinal) end_coroutine(model, coroutine, LP_FATE_OUTLIVED);
    LP_EACH (thread, model->threads)
        if (thread->ordinal) {
            thread->is_cut_off = true;
            end_thread(model, thread);
        }
}

/* Threads */

void lp_on_thread(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                  const struct lp_event *event) {
    (void)coroutine;
    if (!event->thread || event->thread >= LP_MAX_THREADS) return;
    thread = LP_AT(model->threads, event->thread);
    if (thread->ordinal) end_thread(model, thread);
    *thread = (struct lp_thread){.ordinal = ++model->entities,
                                 .born = model->now,
                                 .since = model->now,
                                 .accounted = model->now,
                                 .handle = event->thread,
                                 .is_under_way = model->run.hides_births,
                                 .pid = (int32_t)event->value,
                                 .tid = (int32_t)event->extra};
}

void lp_on_thread_name(struct lp_model *model, struct lp_thread *thread,
                       struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)model, (void)coroutine;
    snprintf(thread->name, sizeof thread->name, "%s", event->text);
}

void lp_on_thread_end(struct lp_model *model, struct lp_thread *thread,
                      struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)coroutine;
    thread->is_cut_off = event->value;
    end_thread(model, thread);
}

void lp_on_under_way(struct lp_model *model, struct lp_thread *thread,
                     struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)coroutine, (void)event;
    thread->is_under_way = true;
    model->run.hides_births = false;
}

void lp_on_cpu(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
               const struct lp_event *event) {
    (void)coroutine;
    update_state(model, thread, event->value <= LP_CPU_STOPPED ? event->value : LP_CPU_UNKNOWN);
}

void lp_on_gap(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
               const struct lp_event *event) {
    (void)coroutine;
    if (event->value) lose_coroutines(model, thread);
    thread->in_gap = event->value;
    update_state(model, thread, thread->cpu);
    if (event->value) cut_zones(model, thread);
}

void lp_on_wait(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                const struct lp_event *event) {
    (void)coroutine;
    end_wait(model, thread);
    if (lp_state_is_asleep(thread->state)) close_thread_span(model, thread);
    char *call = lp_copy(event->text), *target = strchrnul(call, '\n');
    if (*target) *target++ = '\0';
    thread->wait = (struct lp_wait){
        call, target, kind_of(event), event->value & LP_WAIT_ON_INPUT, event->stack, model->now};
    thread->state = state_of(thread);
}

void lp_on_wait_end(struct lp_model *model, struct lp_thread *thread,
                    struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)coroutine;
    if (event->stack) thread->wait.stack = event->stack;
    end_wait(model, thread);
}

void lp_on_poll(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                const struct lp_event *event) {
    (void)coroutine;
    LP_NOTIFY(model, poll, thread,
              &(struct lp_wait){(char *)event->text, "", kind_of(event), false, event->stack,
                                model->now});
}

void lp_on_depth(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                 const struct lp_event *event) {
    (void)coroutine;
    uint32_t depth = (uint32_t)LP_MIN(event->value, MAX_CALLS);
    end_wait(model, thread);
    LP_NOTIFY(model, depth, thread, depth, event->stack);
    thread->calls = depth;
}

/* Coroutines */

void lp_on_coroutine(struct lp_model *model, struct lp_thread *thread,
                     struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)thread;
    if (!event->coroutine || event->coroutine >= LP_MAX_COROUTINES) return;
    LP_AT(model->threads, 0); /* a coroutine without a thread refers to this one */
    coroutine = LP_AT(model->coroutines, event->coroutine);
    if (coroutine->ordinal) end_coroutine(model, coroutine, LP_FATE_COLLECTED);
    model->live_coroutines++;
    *coroutine = (struct lp_coroutine){.ordinal = ++model->entities,
                                       .number = event->extra,
                                       .born = model->now,
                                       .since = model->now,
                                       .handle = event->coroutine,
                                       .pid = (int32_t)event->value,
                                       .body = event->stack,
                                       .vm = (uint32_t)(event->value >> 32),
                                       .state = LP_SUSPENDED};
}

/* The time so far belongs to the name as it was. */
void lp_on_coroutine_name(struct lp_model *model, struct lp_thread *thread,
                          struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)thread;
    if (coroutine->state == LP_ON_CPU) close_span(model, coroutine);
    LP_NOTIFY(model, rename, coroutine);
    coroutine->label = event->stack;
}

void lp_on_coroutine_end(struct lp_model *model, struct lp_thread *thread,
                         struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)thread;
    end_coroutine(model, coroutine, LP_MIN(event->value, LP_FATE_OUTLIVED));
}

void lp_on_held(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                const struct lp_event *event) {
    (void)model, (void)thread, (void)event;
    coroutine->is_held = true;
}

void lp_on_resume(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                  const struct lp_event *event) {
    if (thread && coroutine) enter(model, thread, coroutine, true);
    if (!event->thread && coroutine) lose(model, coroutine);
}

void lp_on_enter(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                 const struct lp_event *event) {
    if (thread) enter(model, thread, coroutine, false);
    if (!event->thread) lose(model, coroutine);
    coroutine->has_yielded |= event->value & 1;
}

void lp_on_folded(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                  const struct lp_event *event) {
    if (model->now < model->window.begin || !coroutine->thread) return;
    coroutine->resumes += event->value;
    coroutine->slice_begin = model->now - LP_MIN(event->extra, model->now - coroutine->slice_begin);
    model->run.folded += event->value;
    LP_NOTIFY(model, told, thread, coroutine, event);
}

void lp_on_yield(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                 const struct lp_event *event) {
    (void)thread;
    suspend(model, coroutine, event->stack);
}
