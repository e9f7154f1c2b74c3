/* stalls.c: a coroutine's slice is known exactly. Lua that runs outside one, or in one that is
 * itself the loop, is only known by its samples: those with no turn between them are one callback.
 */
#include "src/report/stalls_internal.h"

#define MAX_SUSPECTS 256
#define MAX_KEPT 256 /* stalls in any one list, for a listener */

struct lp_suspect {
    struct lp_finding hog;
    int32_t pid;
    uint32_t thread;
};

static struct lp_stall_slice *running_slice(struct lp_stalls *stalls,
                                            const struct lp_thread *thread) {
    struct lp_stall_slice *slice = thread->top ? LP_AT(stalls->slices, thread->top) : NULL;
    return slice && !slice->is_loop ? slice : NULL;
}

void lp_stall_confirm(struct lp_stalls *stalls, struct lp_finding stall) {
    if (stalls->listener) {
        stalls->listener->found(stalls->listener, &stall);
        if (stalls->found.list.count == MAX_KEPT) lp_findings_free(&stalls->found);
    }
    lp_findings_add(&stalls->found, stall);
}

/* This and the next take over the stall's texts. A listener is told of each case, so for it they
 * are kept apart while there is room. */
static void hold(const struct lp_stalls *stalls, struct lp_findings *pending,
                 struct lp_finding stall) {
    if (!stalls->listener) {
        lp_findings_add(pending, stall);
        return;
    }
    if (pending->list.count == MAX_KEPT) lp_findings_free(pending);
    *LP_APPEND(pending->list) = stall;
}

static void add_callback_stall(struct lp_stalls *stalls, const struct lp_thread *thread,
                               struct lp_finding stall) {
    struct lp_stall_thread *own = LP_AT(stalls->threads, thread->handle);
    bool has_loop = LP_AT(stalls->loops.threads, thread->handle)->has_waited;
    hold(stalls, has_loop ? &own->since_loop : &own->before_loop, stall);
}

struct lp_finding lp_hog_of(struct lp_stalls *stalls, const struct lp_thread *thread,
                            uint64_t begin, uint64_t cpu_ns, uint32_t fallback) {
    struct lp_blame blame =
        lp_stretch_blame(&LP_AT(stalls->threads, thread->handle)->samples, stalls->lens, begin);
    uint32_t stack = blame.stack ? blame.stack : fallback;
    uint32_t lead = lp_frame_of(stalls->lens->names, lp_lead_frame(stalls->lens, stack))->function;
    return (struct lp_finding){LP_FOUND_HOG,
                               blame.culprits ? blame.culprits : lp_pair(lead, 0),
                               {1, cpu_ns, cpu_ns},
                               stack,
                               begin,
                               stalls->observer.model->now,
                               .estimated = blame.estimated || !blame.stack};
}

static void end_callback(struct lp_stalls *stalls, const struct lp_thread *thread) {
    struct lp_stall_thread *own = LP_AT(stalls->threads, thread->handle);
    if (own->in_callback && own->callback_ns > stalls->threshold) {
        struct lp_finding hog = lp_hog_of(stalls, thread, own->callback_begin, own->callback_ns, 0);
        if (own->drives_generator) /* whose stack cannot show that it lies within the loop */
            lp_stall_confirm(stalls, hog);
        else
            add_callback_stall(stalls, thread, hog);
    }
    own->in_callback = false;
    own->samples.count = 0;
}

bool lp_stall_was_callback(struct lp_stalls *stalls, const struct lp_thread *thread,
                           const struct lp_finding *stall, enum lp_doubt doubt) {
    const struct lp_model *model = stalls->observer.model;
    if (!doubt || lp_loops_contain(&stalls->loops, model, thread->handle, stall->stack))
        return true;
    return doubt == LP_MAY_BE_SHUT_DOWN &&
           (lp_findings_have(&stalls->found, stall) ||
            lp_loops_may_contain(&stalls->loops, model, thread->handle, stall->stack));
}

bool lp_stall_is_loops(const struct lp_stalls *stalls, const struct lp_finding *stall) {
    return stall->kind == LP_FOUND_BLOCKED && lp_map_get(&stalls->loops.sites, stall->key);
}

void lp_stalls_confirm_callbacks(struct lp_stalls *stalls, const struct lp_thread *thread,
                                 struct lp_findings *pending, enum lp_doubt doubt) {
    LP_EACH (stall, pending->list)
        if (!(stalls->listener && lp_stall_is_loops(stalls, stall)) &&
            lp_stall_was_callback(stalls, thread, stall, doubt)) {
            lp_stall_confirm(stalls, *stall);
            stall->call = stall->target = NULL;
        }
    lp_findings_free(pending);
}

/* Confirms the suspects of a process that began after `waiting_since`; of one thread, if given. */
static void confirm_suspects(struct lp_stalls *stalls, int32_t pid, uint32_t thread,
                             uint64_t waiting_since, uint64_t ended_from) {
    size_t kept = 0;
    if (waiting_since > stalls->latest_suspect) return;
    LP_EACH (suspect, stalls->suspects)
        if (suspect->pid == pid && (!thread || suspect->thread == thread) &&
            suspect->hog.begin >= waiting_since && suspect->hog.end >= ended_from)
            lp_stall_confirm(stalls, suspect->hog);
        else
            stalls->suspects.items[kept++] = *suspect;
    stalls->suspects.count = kept;
}

static void on_loop_wait(struct lp_stalls *stalls, const struct lp_thread *thread) {
    struct lp_stall_thread *own = LP_AT(stalls->threads, thread->handle);
    if (thread->top) LP_AT(stalls->slices, thread->top)->is_loop = true;
    if (own->before_loop.list.count)
        lp_stalls_confirm_callbacks(stalls, thread, &own->before_loop, LP_MAY_BE_START_UP);
    if (own->since_loop.list.count)
        lp_stalls_confirm_callbacks(stalls, thread, &own->since_loop, LP_NO_DOUBT);
    confirm_suspects(stalls, thread->pid, thread->handle, 0, 0);
}

bool lp_stalls_note_wait(struct lp_stalls *stalls, const struct lp_thread *thread) {
    enum lp_call_kind kind = thread->wait.kind;
    if (kind == LP_KIND_EPOLL || kind == LP_KIND_POLL || kind == LP_KIND_SLEEP)
        if (!running_slice(stalls, thread)) end_callback(stalls, thread);
    if (!lp_loops_wait(&stalls->loops, stalls->observer.model, thread)) return false;
    on_loop_wait(stalls, thread);
    return true;
}

bool lp_wait_blocks_lua(const struct lp_stalls *stalls, const struct lp_thread *thread,
                        uint64_t asleep_ns) {
    return asleep_ns > stalls->threshold && (thread->top || thread->wait.stack);
}

struct lp_finding lp_blocked_of(const struct lp_stalls *stalls, const struct lp_thread *thread,
                                uint64_t asleep_ns) {
    const struct lp_model *model = stalls->observer.model;
    const struct lp_wait *wait = &thread->wait;
    uint32_t stack = wait->stack ? wait->stack : model->coroutines.items[thread->top].body;
    return (struct lp_finding){LP_FOUND_BLOCKED,
                               wait->stack ? lp_site_of(wait) : lp_hash_text(stack, wait->call),
                               {1, asleep_ns, asleep_ns},
                               stack,
                               wait->begin,
                               model->now,
                               wait->call,
                               (char *)wait->target,
                               !wait->stack};
}

static void on_wait_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    if (lp_stalls_note_wait(stalls, thread) ||
        !lp_wait_blocks_lua(stalls, thread, thread->wait.asleep_ns))
        return;
    struct lp_finding stall = lp_blocked_of(stalls, thread, thread->wait.asleep_ns);
    stall.call = lp_copy(stall.call);
    stall.target = lp_copy(stall.target);
    if (!thread->top)
        add_callback_stall(stalls, thread, stall);
    else if (stalls->listener && stalls->loops.threads.items[thread->handle].may_resume)
        hold(stalls, &LP_AT(stalls->threads, thread->handle)->doubtful, stall);
    else
        lp_stall_confirm(stalls, stall);
}

static void extend_callback(struct lp_stalls *stalls, const struct lp_thread *thread,
                            const struct lp_sample *sample, bool in_lua) {
    struct lp_stall_thread *own = LP_AT(stalls->threads, thread->handle);
    if (sample->flags & LP_SAMPLE_NEW_TURN || (sample->stack && !in_lua))
        end_callback(stalls, thread);
    own->unseen_ns += sample->cpu_ns;
    if (!in_lua) return;
    lp_loops_see(&stalls->loops, stalls->observer.model, thread->handle, sample->stack);
    if (own->in_callback) {
        own->callback_ns += own->unseen_ns;
    } else { /* the time before its first sample may be another callback's */
        own->in_callback = true;
        own->callback_begin = stalls->observer.model->now;
        own->callback_ns = 0;
    }
    own->unseen_ns = 0;
}

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    if (!thread) return;
    struct lp_stall_thread *own = LP_AT(stalls->threads, thread->handle);
    const struct lp_frame *frame = lp_frame_of(&observer->model->names, sample->stack);
    bool in_lua =
        frame->caller ||
        lp_function_of(&observer->model->names, frame->function)->origin != LP_FROM_NOWHERE;
    if (!running_slice(stalls, thread) || own->drives_generator)
        extend_callback(stalls, thread, sample, in_lua);
    if (in_lua) lp_stretch_add(&own->samples, observer->model->now, sample);
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    if (span->state == LP_ON_CPU)
        LP_AT(((struct lp_stalls *)observer)->slices, coroutine->handle)->cpu_ns +=
            span->end - span->begin;
}

/* A resume from outside any slice is a scheduler's, and ends a callback. But a loop that uses
 * epoll marks its turns, so there one coroutine resumed over and over is a callback's generator.
 *
 * A coroutine cannot be seen before it starts. Those that take turns are taken to have been
 * waiting since the thread became busy. */
LP_INLINE void note_dispatch(struct lp_stalls *stalls, const struct lp_thread *thread,
                             const struct lp_coroutine *coroutine, uint64_t now) {
    struct lp_stall_thread *own = LP_AT(stalls->threads, thread->handle);
    bool again = own->last_resumed == coroutine->ordinal;
    own->last_resumed = coroutine->ordinal;
    bool drives = again && LP_AT(stalls->loops.threads, thread->handle)->uses_epoll;
    if (!drives && (own->in_callback || own->samples.count)) end_callback(stalls, thread);
    own->drives_generator = drives;
    if (now - own->busy_until > stalls->threshold) own->busy_since = now;
    if (!again && coroutine->has_yielded && stalls->suspects.count)
        confirm_suspects(stalls, thread->pid, thread->handle, own->busy_since, 0);
}

/* A coroutine that resumes several others that were waiting is their scheduler. If it also yields,
 * as a nested loop does, those that began to wait within its slice are only its generators. */
static void note_nested_resume(struct lp_stall_slice *slice, const struct lp_coroutine *resumer,
                               const struct lp_coroutine *coroutine) {
    bool was_waiting = coroutine->has_yielded && coroutine->since <= resumer->slice_begin;
    bool takes_turn = coroutine->has_yielded && slice->last_resumed &&
                      slice->last_resumed != coroutine->ordinal &&
                      coroutine->since <= slice->last_resumed_at;
    slice->is_loop =
        takes_turn && (!resumer->has_yielded || (was_waiting && slice->last_was_waiting));
    slice->last_was_waiting = was_waiting;
}

static inline void note_wake(struct lp_stalls *stalls, const struct lp_thread *thread,
                             const struct lp_coroutine *coroutine) {
    if (coroutine->has_yielded && stalls->suspects.count)
        confirm_suspects(stalls, thread->pid, 0, coroutine->since, 0);
}

static void on_resume(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_coroutine *coroutine) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    struct lp_stall_slice *slice = running_slice(stalls, thread);
    if (!slice) note_dispatch(stalls, thread, coroutine, observer->model->now);
    if (lp_loops_resume(&stalls->loops, observer->model, thread, coroutine))
        on_loop_wait(stalls, thread);
    note_wake(stalls, thread, coroutine);
    if ((slice = running_slice(stalls, thread)))
        note_nested_resume(slice, &observer->model->coroutines.items[thread->top], coroutine);
}

static void suspect(struct lp_stalls *stalls, const struct lp_thread *thread,
                    struct lp_finding hog) {
    if (LP_AT(stalls->loops.threads, thread->handle)->has_waited) {
        lp_stall_confirm(stalls, hog);
        return;
    }
    struct lp_suspect *place = NULL;
    stalls->latest_suspect = LP_MAX(stalls->latest_suspect, hog.begin);
    if (stalls->suspects.count == MAX_SUSPECTS) { /* the least gives way */
        place = stalls->suspects.items;
        LP_EACH (other, stalls->suspects)
            if (other->hog.tally.max_ns < place->hog.tally.max_ns) place = other;
    }
    *(place ? place : LP_APPEND(stalls->suspects)) =
        (struct lp_suspect){hog, thread->pid, thread->handle};
}

static void on_slice_end(struct lp_observer *observer, const struct lp_thread *thread,
                         const struct lp_coroutine *coroutine) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    struct lp_stall_slice *own = LP_AT(stalls->slices, coroutine->handle), slice = *own;
    struct lp_stall_thread *holder = LP_AT(stalls->threads, thread->handle);
    *own = (struct lp_stall_slice){0};
    holder->busy_until = observer->model->now;
    if (slice.is_loop) {
        end_callback(stalls, thread);
    } else if (slice.cpu_ns > stalls->threshold) {
        suspect(stalls, thread,
                lp_hog_of(stalls, thread, coroutine->slice_begin, slice.cpu_ns, coroutine->body));
        slice.cpu_ns = 0;
        holder->in_callback = false; /* or it would be counted twice */
    }
    if (!coroutine->resumer) return;
    own = LP_AT(stalls->slices, coroutine->resumer);
    own->cpu_ns += slice.is_loop ? 0 : slice.cpu_ns;
    own->last_resumed = coroutine->ordinal;
    own->last_resumed_at = coroutine->slice_begin;
}

/* One that may be a stall, end one, or tell of the loop. A listener goes by the model's time. */
static bool refuses_slice(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                          const struct lp_whole_slice *slice) {
    const struct lp_stalls *stalls = (const struct lp_stalls *)observer;
    if (stalls->listener || slice->end - slice->begin > stalls->threshold ||
        slice->thread >= stalls->threads.count || slice->thread >= stalls->loops.threads.count)
        return true;
    const struct lp_thread_loop *loop = &stalls->loops.threads.items[slice->thread];
    return stalls->threads.items[slice->thread].in_callback ||
           (loop->may_resume && lp_has_slept_through(loop, coroutine));
}

static void on_whole_slice(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                           const struct lp_whole_slice *slice) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    const struct lp_thread *thread = &observer->model->threads.items[slice->thread];
    note_dispatch(stalls, thread, coroutine, slice->begin);
    note_wake(stalls, thread, coroutine);
    stalls->threads.items[slice->thread].busy_until = slice->end;
}

/* A hog that runs until the end leaves the others waiting for good. */
static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    if (fate == LP_FATE_OUTLIVED && coroutine->state == LP_SUSPENDED && coroutine->has_yielded) {
        stalls->left_waiting = observer->model->now;
        stalls->left_waiting_pid = coroutine->pid;
    }
}

enum lp_doubt lp_doubt_at_end(const struct lp_thread_loop *loop) {
    return loop->stack ? LP_MAY_BE_SHUT_DOWN : LP_NO_DOUBT;
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    struct lp_stall_thread *own = LP_AT(stalls->threads, thread->handle);
    struct lp_thread_loop *loop = LP_AT(stalls->loops.threads, thread->handle);
    end_callback(stalls, thread);
    lp_stalls_confirm_callbacks(stalls, thread, &own->doubtful, LP_NO_DOUBT);
    lp_stalls_confirm_callbacks(stalls, thread, &own->since_loop, lp_doubt_at_end(loop));
    lp_findings_free(&own->before_loop);
    if (stalls->left_waiting_pid == thread->pid)
        confirm_suspects(stalls, thread->pid, 0, 0, stalls->left_waiting);
    LP_EACH (other, stalls->suspects)
        if (other->thread == thread->handle) other->thread = 0;
    *loop = (struct lp_thread_loop){0};
    *own = (struct lp_stall_thread){.samples = own->samples};
}

static void on_finish(struct lp_observer *observer) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    LP_EACH (stall, stalls->found.list)
        if (!lp_stall_is_loops(stalls, stall)) {
            lp_findings_add(stalls->findings, *stall);
            stall->call = stall->target = NULL;
        }
}

static void on_retell(struct lp_observer *observer, struct lp_sink *sink) {
    const struct lp_stalls *stalls = (struct lp_stalls *)observer;
    const struct lp_model *model = observer->model;
    lp_loops_retell(&stalls->loops, model, sink);
    if (stalls->threshold < LP_DEFAULT_STALL)
        sink->put(sink,
                  &(struct lp_event){model->now, LP_EVENT_STALL_LIMIT, .value = stalls->threshold});
}

/* A loop that the window finds in the middle of its slice has not begun to hog. */
static void on_recall(struct lp_observer *observer, const struct lp_event *event) {
    struct lp_stalls *stalls = (struct lp_stalls *)observer;
    if (event->kind == LP_EVENT_LOOP) {
        lp_loops_recall(&stalls->loops, observer->model, event);
        if (event->coroutine && observer->model->coroutines.items[event->coroutine].thread &&
            !observer->model->window.begin)
            LP_AT(stalls->slices, event->coroutine)->is_loop = true;
    } else if (stalls->may_lower && event->value) {
        stalls->threshold = LP_MIN(stalls->threshold, event->value);
    }
}

void lp_stalls_init(struct lp_stalls *stalls, struct lp_model *model, struct lp_lens *lens,
                    struct lp_findings *findings, uint64_t threshold) {
    *stalls = (struct lp_stalls){.observer = {.coroutine_span = on_coroutine_span,
                                              .resume = on_resume,
                                              .slice_end = on_slice_end,
                                              .whole_slice = on_whole_slice,
                                              .refuses_slice = refuses_slice,
                                              .sample = on_sample,
                                              .wait_end = on_wait_end,
                                              .thread_end = on_thread_end,
                                              .coroutine_end = on_coroutine_end,
                                              .finish = on_finish,
                                              .retell = on_retell,
                                              .recall = on_recall},
                                 .findings = findings,
                                 .lens = lens,
                                 .threshold = threshold ? threshold : LP_DEFAULT_STALL,
                                 .may_lower = !threshold};
    lp_model_observe(model, &stalls->observer);
}

void lp_stalls_free(struct lp_stalls *stalls) {
    LP_EACH (thread, stalls->threads) {
        free(thread->samples.items);
        lp_findings_free(&thread->before_loop);
        lp_findings_free(&thread->since_loop);
        lp_findings_free(&thread->doubtful);
    }
    lp_findings_free(&stalls->found);
    lp_loops_free(&stalls->loops);
    free(stalls->threads.items);
    free(stalls->slices.items);
    free(stalls->suspects.items);
}
