#include "src/report/totals.h"

#include <string.h>

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    struct lp_totals *totals = (struct lp_totals *)observer;
    LP_AT(totals->live_threads, thread->handle)->state_ns[span->state] += span->end - span->begin;
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_totals *totals = (struct lp_totals *)observer;
    struct lp_thread_total *total = LP_AT(totals->live_threads, thread->handle);
    total->pid = thread->pid;
    total->tid = thread->tid;
    total->ordinal = thread->ordinal;
    total->begin = LP_MAX(thread->born, observer->model->window.begin);
    total->end = observer->model->now;
    memcpy(total->name, thread->name, sizeof total->name);
    *LP_APPEND(totals->threads) = *total;
    *total = (struct lp_thread_total){0};
}

static inline struct lp_group_total *group_of(struct lp_totals *totals,
                                              const struct lp_coroutine *coroutine) {
    return LP_AT(totals->groups,
                 lp_frame_of(&totals->observer.model->names, coroutine->body)->function);
}

LP_INLINE void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                                 const struct lp_span *span) {
    struct lp_totals *totals = (struct lp_totals *)observer;
    group_of(totals, coroutine)->state_ns[span->state] += span->end - span->begin;
    if (span->state == LP_SUSPENDED && coroutine->has_yielded)
        lp_tally_add(&LP_AT(totals->suspensions, span->stack)->tally,
                     totals->last_suspension_ns = span->end - span->begin);
}

LP_SLICE_AS_SPANS

static void on_told(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)thread, (void)coroutine;
    if (event->kind == LP_EVENT_FOLDED)
        LP_AT(((struct lp_totals *)observer)->suspensions, event->stack)->tally.count +=
            event->value;
}

static void on_instructions(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                            uint64_t count) {
    group_of((struct lp_totals *)observer, coroutine)->instructions += count;
}

static void note_name(struct lp_totals *totals, const struct lp_coroutine *coroutine) {
    struct lp_group_total *group = group_of(totals, coroutine);
    const struct lp_names *names = &totals->observer.model->names;
    uint32_t shown_as = lp_shown_as(names, coroutine);
    group->shown_as = !group->shown_as || group->shown_as == shown_as
                          ? shown_as
                          : lp_frame_of(names, coroutine->body)->function;
}

/* A pool is not shown as its last job. */
static void on_rename(struct lp_observer *observer, const struct lp_coroutine *coroutine) {
    if (coroutine->label) note_name((struct lp_totals *)observer, coroutine);
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct lp_totals *totals = (struct lp_totals *)observer;
    struct lp_group_total *group = group_of(totals, coroutine);
    note_name(totals, coroutine);
    group->count++;
    group->resumes += coroutine->resumes;
    group->failed += fate == LP_FATE_FAILED;
    group->unfinished += fate == LP_FATE_COLLECTED || fate == LP_FATE_OUTLIVED;
    group->longest_slice_ns = LP_MAX(group->longest_slice_ns, coroutine->longest_slice);
    uint64_t lifetime = lp_model_since(observer->model, coroutine->born);
    group->lifetime_ns += lifetime;
    totals->lifetime_ns += LP_MIN(lifetime, UINT64_MAX - totals->lifetime_ns);
    if (fate != LP_FATE_OUTLIVED || coroutine->state != LP_SUSPENDED || !coroutine->has_yielded)
        return;
    struct lp_suspension_total *suspension = LP_AT(totals->suspensions, coroutine->stack);
    suspension->pending++;
    suspension->oldest_ns = LP_MAX(suspension->oldest_ns, totals->last_suspension_ns);
}

static void on_wait_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_totals *totals = (struct lp_totals *)observer;
    const struct lp_wait *wait = &thread->wait;
    if (!wait->asleep_ns) return;
    uint64_t key = lp_hash_text(wait->stack, wait->call);
    uint32_t number = lp_map_get(&totals->wait_index, key);
    if (!number) {
        *LP_APPEND(totals->waits) =
            (struct lp_wait_total){wait->stack, lp_copy(wait->call), .kind = wait->kind};
        lp_map_put(&totals->wait_index, key, number = (uint32_t)totals->waits.count);
    }
    struct lp_wait_total *total = &totals->waits.items[number - 1];
    if (wait->asleep_ns > total->tally.max_ns) {
        free(total->target);
        total->target = lp_copy(wait->target);
    }
    lp_tally_add(&total->tally, wait->asleep_ns);
}

static int by_birth(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_thread_total *)b)->ordinal,
                         ((const struct lp_thread_total *)a)->ordinal);
}

static int by_time_held(const void *left, const void *right) {
    const struct lp_group_total *a = left, *b = right;
    return LP_DESCENDING(a->state_ns[LP_ON_CPU] + lp_asleep_ns(a->state_ns),
                         b->state_ns[LP_ON_CPU] + lp_asleep_ns(b->state_ns));
}

static int by_time_suspended(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_suspension_total *)a)->tally.total_ns,
                         ((const struct lp_suspension_total *)b)->tally.total_ns);
}

static int by_time_waited(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_wait_total *)a)->tally.total_ns,
                         ((const struct lp_wait_total *)b)->tally.total_ns);
}

static void on_finish(struct lp_observer *observer) {
    struct lp_totals *totals = (struct lp_totals *)observer;
    size_t kept = 0;
    LP_EACH (group, totals->groups) {
        group->body = (uint32_t)(group - totals->groups.items);
        totals->resumes += group->resumes;
        totals->coroutines += group->count;
        totals->failed += group->failed;
        if (group->count) totals->groups.items[kept++] = *group;
    }
    totals->groups.count = kept;
    kept = 0;
    LP_EACH (suspension, totals->suspensions) {
        suspension->stack = (uint32_t)(suspension - totals->suspensions.items);
        if (suspension->tally.count) totals->suspensions.items[kept++] = *suspension;
    }
    totals->suspensions.count = kept;
    LP_SORT(totals->threads, by_birth);
    LP_SORT(totals->groups, by_time_held);
    LP_SORT(totals->suspensions, by_time_suspended);
    LP_SORT(totals->waits, by_time_waited);
}

void lp_totals_init(struct lp_totals *totals, struct lp_model *model) {
    *totals = (struct lp_totals){.observer = {.thread_span = on_thread_span,
                                              .coroutine_span = on_coroutine_span,
                                              .whole_slice = on_whole_slice,
                                              .coroutine_instructions = on_instructions,
                                              .wait_end = on_wait_end,
                                              .rename = on_rename,
                                              .told = on_told,
                                              .thread_end = on_thread_end,
                                              .coroutine_end = on_coroutine_end,
                                              .finish = on_finish}};
    lp_model_observe(model, &totals->observer);
}

void lp_totals_free(struct lp_totals *totals) {
    LP_EACH (wait, totals->waits) {
        free(wait->call);
        free(wait->target);
    }
    free(totals->threads.items);
    free(totals->live_threads.items);
    free(totals->groups.items);
    free(totals->suspensions.items);
    free(totals->waits.items);
    lp_map_free(&totals->wait_index);
}
