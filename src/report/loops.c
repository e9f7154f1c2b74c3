#include "src/report/loops.h"

static const struct lp_coroutine *running(const struct lp_model *model,
                                          const struct lp_thread *thread) {
    return thread->top ? &model->coroutines.items[thread->top] : NULL;
}

static void note_loop(struct lp_loops *loops, struct lp_thread_loop *loop, uint64_t site,
                      uint32_t stack) {
    lp_map_put(&loops->sites, site, 1);
    loop->has_waited = true;
    loop->stack = stack;
    loop->site = 0;
}

/* A coroutine that has yielded has a scheduler of its own, which its select would hold up. So does
 * a Lua callback on a thread whose loop uses epoll. */
bool lp_loops_wait(struct lp_loops *loops, const struct lp_model *model,
                   const struct lp_thread *thread) {
    struct lp_thread_loop *loop = LP_AT(loops->threads, thread->handle);
    const struct lp_coroutine *waiter = running(model, thread);
    const struct lp_wait *wait = &thread->wait;
    bool on_top = !(waiter && waiter->has_yielded) && !(loop->uses_epoll && wait->stack);
    bool on_several = wait->kind == LP_KIND_POLL && !wait->target[0];
    uint64_t site = lp_site_of(wait);
    loop->uses_epoll |= wait->kind == LP_KIND_EPOLL;
    if (wait->kind == LP_KIND_EPOLL || (on_top && on_several) || lp_map_get(&loops->sites, site)) {
        note_loop(loops, loop, site, wait->stack);
        return true;
    }
    bool could_be = on_top && wait->kind != LP_KIND_CHILD && wait->kind != LP_KIND_OTHER &&
                    (wait->kind != LP_KIND_IO || !waiter);
    loop->site = could_be ? site : 0;
    loop->waiter = waiter ? waiter->ordinal : 0;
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

void lp_loops_free(struct lp_loops *loops) {
    free(loops->threads.items);
    lp_map_free(&loops->sites);
}
