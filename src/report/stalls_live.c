/* stalls_live.c: the stalls of a running program that no event will tell of in time: those that go
 * on, and those after which the loop makes no further wait. */
#include "src/report/stalls_internal.h"

#define RESUMES_FOLLOW UINT64_C(100000000)      /* this soon after a wait, if it was a loop's */
#define LONGEST_FIRST_WAIT UINT64_C(3000000000) /* that may yet prove to be a loop's */

void lp_stalls_listen(struct lp_stalls *stalls, struct lp_model *model, struct lp_lens *lens,
                      struct lp_stall_listener *listener, uint64_t threshold) {
    lp_stalls_init(stalls, model, lens, NULL, threshold);
    stalls->observer.finish = NULL;
    stalls->listener = listener;
}

/* What goes on is judged as the report would judge it if the recording ended now. */
static void tell_going_on(struct lp_stalls *stalls, const struct lp_thread *thread,
                          struct lp_finding stall, bool is_callback, uint64_t now) {
    const struct lp_thread_loop *loop = LP_AT(stalls->loops.threads, thread->handle);
    stall.end = now;
    if (!is_callback ||
        (loop->has_waited && lp_stall_was_callback(stalls, thread, &stall, lp_doubt_at_end(loop))))
        stalls->listener->goes_on(stalls->listener, &stall);
}

static void look_at_wait(struct lp_stalls *stalls, const struct lp_thread *thread,
                         enum lp_whose_wait whose, uint64_t now) {
    uint64_t asleep_ns =
        thread->wait.asleep_ns + (lp_state_is_asleep(thread->state) ? now - thread->since : 0);
    if (lp_wait_blocks_lua(stalls, thread, asleep_ns) &&
        (whose == LP_NOT_THE_LOOPS || asleep_ns > LONGEST_FIRST_WAIT))
        tell_going_on(stalls, thread, lp_blocked_of(stalls, thread, asleep_ns), !thread->top, now);
}

static bool has_waiting_coroutine(const struct lp_model *model, int32_t pid) {
    LP_EACH (each, model->coroutines)
        if (each->ordinal && each->pid == pid && each->state == LP_SUSPENDED && each->has_yielded)
            return true;
    return false;
}

static void look_at_slices(struct lp_stalls *stalls, const struct lp_thread *thread, uint64_t now) {
    const struct lp_model *model = stalls->observer.model;
    const struct lp_coroutine *all = model->coroutines.items;
    uint64_t cpu_ns = thread->top && thread->state == LP_ON_CPU ? now - all[thread->top].since : 0;
    for (uint32_t at = thread->top; at && !LP_AT(stalls->slices, at)->is_loop;
         at = all[at].resumer) {
        if ((cpu_ns += stalls->slices.items[at].cpu_ns) <= stalls->threshold) continue;
        if (LP_AT(stalls->loops.threads, thread->handle)->has_waited ||
            has_waiting_coroutine(model, thread->pid))
            tell_going_on(stalls, thread,
                          lp_hog_of(stalls, thread, all[at].slice_begin, cpu_ns, all[at].body),
                          false, now);
        return;
    }
}

/* A loop that is never idle makes no wait to confirm them. */
static void confirm_evident(struct lp_stalls *stalls, const struct lp_thread *thread,
                            struct lp_findings *pending, uint64_t now) {
    enum lp_doubt doubt = lp_doubt_at_end(LP_AT(stalls->loops.threads, thread->handle));
    size_t kept = 0;
    LP_EACH (stall, pending->list)
        if (now > stall->end + RESUMES_FOLLOW && !lp_stall_is_loops(stalls, stall) &&
            lp_stall_was_callback(stalls, thread, stall, doubt))
            lp_stall_confirm(stalls, *stall);
        else
            pending->list.items[kept++] = *stall;
    pending->list.count = kept;
}

static void look_at_thread(struct lp_stalls *stalls, const struct lp_thread *thread, uint64_t now) {
    struct lp_stall_thread *own = LP_AT(stalls->threads, thread->handle);
    enum lp_whose_wait whose = thread->wait.call
                                   ? lp_loops_judge(&stalls->loops, stalls->observer.model, thread)
                                   : LP_NOT_THE_LOOPS;
    if (whose == LP_THE_LOOPS) lp_stalls_note_wait(stalls, thread);
    if (own->doubtful.list.count && now > own->doubtful.list.items[0].end + RESUMES_FOLLOW)
        lp_stalls_confirm_callbacks(stalls, thread, &own->doubtful, LP_NO_DOUBT);
    confirm_evident(stalls, thread, &own->since_loop, now);
    if (whose == LP_THE_LOOPS || !stalls->listener->goes_on) return;
    if (thread->wait.call) look_at_wait(stalls, thread, whose, now);
    if (whose == LP_MAYBE_THE_LOOPS && thread->top) return;
    look_at_slices(stalls, thread, now);
    if (own->in_callback && own->callback_ns > stalls->threshold &&
        !lp_state_is_asleep(thread->state))
        tell_going_on(stalls, thread,
                      lp_hog_of(stalls, thread, own->callback_begin, own->callback_ns, 0),
                      !own->drives_generator, now);
}

void lp_stalls_look(struct lp_stalls *stalls, uint64_t now) {
    const struct lp_model *model = stalls->observer.model;
    LP_EACH (thread, model->threads)
        if (thread->ordinal) look_at_thread(stalls, thread, LP_MAX(now, model->now));
}
