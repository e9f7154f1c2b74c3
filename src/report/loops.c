#include "src/report/loops.h"

static const struct lp_coroutine *running(const struct lp_model *model,
                                          const struct lp_thread *thread) {
    return thread->top ? &model->coroutines.items[thread->top] : NULL;
}

static bool is_same(struct lp_waiting_place a, struct lp_waiting_place b) {
    return a.site == b.site && a.waiter == b.waiter;
}

/* A coroutine on trial was only a handler if an older one, or the thread itself, runs the loop. */
static void note_loop(struct lp_loops *loops, struct lp_thread_loop *loop,
                      struct lp_waiting_place place, uint32_t stack) {
    if (place.waiter < loop->trial.waiter) lp_map_remove(&loops->sites, loop->trial.site);
    lp_map_put(&loops->sites, place.site, 1);
    loop->has_waited = true;
    loop->proven = loop->call_count;
    loop->owner = place.waiter;
    loop->stack = stack;
    loop->site = place.site;
    loop->trial = (struct lp_waiting_place){0, 0};
    loop->may_resume = false;
}

/* Whether the thread's known loop lies beneath the coroutine. */
static bool is_run_by_loop(const struct lp_model *model, const struct lp_thread_loop *loop,
                           const struct lp_coroutine *coroutine) {
    if (!loop->has_waited || !coroutine) return false;
    while (coroutine->resumer) {
        coroutine = &model->coroutines.items[coroutine->resumer];
        if (coroutine->ordinal == loop->owner) return true;
    }
    return !loop->owner;
}

static bool is_known(const struct lp_loops *loops, const struct lp_thread_loop *loop,
                     struct lp_waiting_place place) {
    return place.site == loop->trial.site ? place.waiter == loop->trial.waiter
                                          : lp_map_get(&loops->sites, place.site) != 0;
}

struct signs {
    struct lp_waiting_place place;
    bool is_loops;
    bool is_habit;   /* it is the loop's if it is repeated */
    bool may_resume; /* it is the loop's if resumes follow */
    bool is_candidate;
};

/* A coroutine that has yielded has a scheduler of its own, which its select would hold up. So does
 * a Lua callback on a thread whose loop uses epoll. One select in a coroutine may be a handler's,
 * and one sleep of the host its start-up. */
static struct signs signs_of(struct lp_loops *loops, const struct lp_model *model,
                             const struct lp_thread *thread) {
    const struct lp_thread_loop *loop = LP_AT(loops->threads, thread->handle);
    const struct lp_coroutine *waiter = running(model, thread);
    const struct lp_wait *wait = &thread->wait;
    struct signs signs = {{lp_site_of(wait), waiter ? waiter->ordinal : 0}};
    signs.is_loops = wait->kind == LP_KIND_EPOLL || is_known(loops, loop, signs.place);
    if (signs.is_loops || (waiter && waiter->has_yielded) || (loop->uses_epoll && wait->stack))
        return signs;
    bool is_handler = is_run_by_loop(model, loop, waiter);
    bool on_several = wait->kind == LP_KIND_POLL && !wait->target[0];
    bool in_host =
        !waiter && !wait->stack && (wait->kind == LP_KIND_POLL || wait->kind == LP_KIND_SLEEP);
    signs.is_habit = !is_handler && (on_several || in_host);
    signs.is_loops =
        signs.is_habit && (is_same(loop->habit, signs.place) || (on_several && !waiter));
    signs.is_candidate = wait->kind != LP_KIND_CHILD && wait->kind != LP_KIND_OTHER &&
                         !(wait->kind == LP_KIND_IO && waiter);
    signs.may_resume = signs.is_candidate && (!is_handler || is_same(loop->last, signs.place));
    return signs;
}

enum lp_whose_wait lp_loops_judge(struct lp_loops *loops, const struct lp_model *model,
                                  const struct lp_thread *thread) {
    struct signs signs = signs_of(loops, model, thread);
    return signs.is_loops ? LP_THE_LOOPS : signs.may_resume ? LP_MAYBE_THE_LOOPS : LP_NOT_THE_LOOPS;
}

bool lp_loops_wait(struct lp_loops *loops, const struct lp_model *model,
                   const struct lp_thread *thread) {
    struct signs signs = signs_of(loops, model, thread);
    struct lp_thread_loop *loop = &loops->threads.items[thread->handle];
    const struct lp_wait *wait = &thread->wait;
    loop->uses_epoll |= wait->kind == LP_KIND_EPOLL;
    if (signs.is_habit) loop->habit = signs.place;
    if (signs.is_loops) {
        note_loop(loops, loop, signs.place, wait->stack);
        return true;
    }
    loop->may_resume = signs.may_resume;
    if (!signs.is_candidate) return false;
    loop->is_repeated = is_same(loop->last, signs.place);
    loop->last = signs.place;
    loop->last_begin = wait->begin;
    loop->last_stack = wait->stack;
    return false;
}

/* A loop in a coroutine may also start new ones after each wait, as one that accepts does. */
bool lp_loops_resume(struct lp_loops *loops, const struct lp_model *model,
                     const struct lp_thread *thread, const struct lp_coroutine *coroutine) {
    struct lp_thread_loop *loop = LP_AT(loops->threads, thread->handle);
    const struct lp_coroutine *resumer = running(model, thread);
    if (!loop->may_resume || (resumer ? resumer->ordinal : 0) != loop->last.waiter) return false;
    bool wakes = lp_has_slept_through(loop, coroutine);
    if (!wakes && !(resumer && loop->is_repeated && !coroutine->has_yielded)) return false;
    note_loop(loops, loop, loop->last, loop->last_stack);
    if (resumer && !loop->is_repeated) loop->trial = loop->last;
    return true;
}

/* The loop's innermost frame is the C function that calls back, such as uv.run. */
bool lp_loops_contain(struct lp_loops *loops, const struct lp_model *model, uint32_t thread,
                      uint32_t stack) {
    uint32_t loop = LP_AT(loops->threads, thread)->stack;
    while (stack > loop) stack = lp_frame_of(&model->names, stack)->caller;
    return loop && stack == loop;
}

/* The frame at which `stack` parts from that of the wait by a call on another line, or 0. An
 * innermost frame will not do, since its line may be stale. */
static uint32_t call_beside(const struct lp_names *names, uint32_t wait, uint32_t stack) {
    for (uint32_t at = lp_frame_of(names, stack)->caller; at && wait && at != wait;) {
        const struct lp_frame *own = lp_frame_of(names, at), *waits = lp_frame_of(names, wait);
        if (own->caller == waits->caller) return own->function == waits->function ? at : 0;
        if (own->depth >= waits->depth) at = own->caller;
        if (waits->depth >= own->depth) wait = waits->caller;
    }
    return 0;
}

static bool is_among(const uint32_t *calls, size_t count, uint32_t call) {
    for (size_t i = 0; i < count; i++)
        if (calls[i] == call) return true;
    return false;
}

void lp_loops_see(struct lp_loops *loops, const struct lp_model *model, uint32_t thread,
                  uint32_t stack) {
    struct lp_thread_loop *loop = LP_AT(loops->threads, thread);
    if (loop->call_count == LP_LOOP_CALLS) return;
    uint32_t call = call_beside(&model->names, loop->stack, stack);
    if (call && !is_among(loop->calls, loop->call_count, call))
        loop->calls[loop->call_count++] = call;
}

/* A main chunk does not count: all that follows its loop lies within it too. */
bool lp_loops_may_contain(struct lp_loops *loops, const struct lp_model *model, uint32_t thread,
                          uint32_t stack) {
    const struct lp_names *names = &model->names;
    const struct lp_thread_loop *loop = LP_AT(loops->threads, thread);
    if (is_among(loop->calls, loop->proven, call_beside(names, loop->stack, stack))) return true;
    const struct lp_frame *waits = lp_frame_of(names, loop->stack);
    while (waits->caller && lp_function_of(names, waits->function)->origin == LP_FROM_C)
        waits = lp_frame_of(names, waits->caller);
    if (!lp_function_of(names, waits->function)->defined) return false;
    for (; stack; stack = lp_frame_of(names, stack)->caller) {
        const struct lp_frame *frame = lp_frame_of(names, stack);
        if (frame->function == waits->function && frame->caller == waits->caller) return true;
    }
    return false;
}

static uint32_t handle_of(const struct lp_model *model, uint64_t ordinal) {
    if (!ordinal) return 0;
    LP_EACH (coroutine, model->coroutines)
        if (coroutine->ordinal == ordinal) return coroutine->handle;
    return 0;
}

void lp_loops_retell(const struct lp_loops *loops, const struct lp_model *model,
                     struct lp_sink *sink) {
    LP_EACH (loop, loops->threads) {
        if (!loop->has_waited || loop->trial.site) continue;
        unsigned flags =
            (loop->uses_epoll ? LP_LOOP_USES_EPOLL : 0) | (loop->owner ? LP_LOOP_IN_COROUTINE : 0);
        sink->put(sink, &(struct lp_event){
                            model->now, LP_EVENT_LOOP, (uint32_t)(loop - loops->threads.items),
                            handle_of(model, loop->owner), loop->stack, flags, loop->site});
    }
}

void lp_loops_recall(struct lp_loops *loops, const struct lp_model *model,
                     const struct lp_event *event) {
    struct lp_thread_loop *loop = LP_AT(loops->threads, event->thread);
    uint64_t owner = event->value & LP_LOOP_IN_COROUTINE ? UINT64_MAX : 0; /* unless it lives */
    if (event->coroutine) owner = model->coroutines.items[event->coroutine].ordinal;
    note_loop(loops, loop, (struct lp_waiting_place){event->extra, owner}, event->stack);
    loop->uses_epoll = event->value & LP_LOOP_USES_EPOLL;
}

void lp_loops_free(struct lp_loops *loops) {
    free(loops->threads.items);
    lp_map_free(&loops->sites);
}
