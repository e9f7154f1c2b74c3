#include "src/report/loops.h"

static const struct lp_coroutine *running(const struct lp_model *model,
                                          const struct lp_thread *thread) {
    return thread->top ? &model->coroutines.items[thread->top] : NULL;
}

static void note_loop(struct lp_loops *loops, struct lp_thread_loop *loop, uint64_t site,
                      uint32_t stack) {
    lp_map_put(&loops->sites, site, 1);
    loop->has_waited = true;
    loop->owner = loop->waiter;
    loop->stack = stack;
    loop->site = 0;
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

/* One select in a coroutine may be a handler's, and one sleep of the host its start-up. */
static bool has_habit(struct lp_thread_loop *loop, const struct lp_wait *wait) {
    bool on_several = wait->kind == LP_KIND_POLL && !wait->target[0];
    bool in_host = !loop->waiter && !wait->stack &&
                   (wait->kind == LP_KIND_POLL || wait->kind == LP_KIND_SLEEP);
    if (!on_several && !in_host) return false;
    bool repeated = loop->habit_site == lp_site_of(wait) && loop->habit_owner == loop->waiter;
    loop->habit_site = lp_site_of(wait);
    loop->habit_owner = loop->waiter;
    return repeated || (on_several && !loop->waiter);
}

/* A coroutine that has yielded has a scheduler of its own, which its select would hold up. So does
 * a Lua callback on a thread whose loop uses epoll. */
bool lp_loops_wait(struct lp_loops *loops, const struct lp_model *model,
                   const struct lp_thread *thread) {
    struct lp_thread_loop *loop = LP_AT(loops->threads, thread->handle);
    const struct lp_coroutine *waiter = running(model, thread);
    const struct lp_wait *wait = &thread->wait;
    bool on_top = !(waiter && waiter->has_yielded) && !(loop->uses_epoll && wait->stack);
    uint64_t site = lp_site_of(wait);
    loop->uses_epoll |= wait->kind == LP_KIND_EPOLL;
    loop->waiter = waiter ? waiter->ordinal : 0;
    if (wait->kind == LP_KIND_EPOLL || lp_map_get(&loops->sites, site) ||
        (on_top && !is_run_by_loop(model, loop, waiter) && has_habit(loop, wait))) {
        note_loop(loops, loop, site, wait->stack);
        return true;
    }
    bool could_be = on_top && wait->kind != LP_KIND_CHILD && wait->kind != LP_KIND_OTHER &&
                    (wait->kind != LP_KIND_IO || !waiter);
    loop->site = could_be ? site : 0;
    loop->wait_begin = wait->begin;
    loop->waiter_stack = wait->stack;
    return false;
}

bool lp_loops_resume(struct lp_loops *loops, const struct lp_model *model,
                     const struct lp_thread *thread, const struct lp_coroutine *coroutine) {
    struct lp_thread_loop *loop = LP_AT(loops->threads, thread->handle);
    const struct lp_coroutine *resumer = running(model, thread);
    if (!loop->site || !coroutine->has_yielded || coroutine->since > loop->wait_begin ||
        (resumer ? resumer->ordinal : 0) != loop->waiter)
        return false;
    note_loop(loops, loop, loop->site, loop->waiter_stack);
    return true;
}

/* The loop's innermost frame is the C function that calls back, such as uv.run. */
bool lp_loops_contain(struct lp_loops *loops, const struct lp_model *model, uint32_t thread,
                      uint32_t stack) {
    uint32_t loop = LP_AT(loops->threads, thread)->stack;
    while (stack > loop) stack = lp_frame_of(&model->names, stack)->caller;
    return loop && stack == loop;
}

/* A main chunk does not count: all that follows its loop lies within it too. */
bool lp_loops_may_contain(struct lp_loops *loops, const struct lp_model *model, uint32_t thread,
                          uint32_t stack) {
    const struct lp_names *names = &model->names;
    const struct lp_frame *waits = lp_frame_of(names, LP_AT(loops->threads, thread)->stack);
    while (waits->caller && lp_function_of(names, waits->function)->origin == LP_FROM_C)
        waits = lp_frame_of(names, waits->caller);
    if (!lp_function_of(names, waits->function)->defined) return false;
    for (; stack; stack = lp_frame_of(names, stack)->caller) {
        const struct lp_frame *frame = lp_frame_of(names, stack);
        if (frame->function == waits->function && frame->caller == waits->caller) return true;
    }
    return false;
}

void lp_loops_free(struct lp_loops *loops) {
    free(loops->threads.items);
    lp_map_free(&loops->sites);
}
