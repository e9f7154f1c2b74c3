/* leaks.c: judges the coroutines that are still suspended when their state, their process or the
 * recording ends.
 *
 * Those that have waited no longer than others there did before waking are merely waiting, as a
 * pool's workers are. Of the rest, those that all came early are long-lived, as connections are.
 * A leak keeps coming.
 */
#include "src/report/leaks.h"

#define LEAST_COUNT 10
#define LEAST_SPAN UINT64_C(10000000) /* nanoseconds from the first arrival to the last */
#define LONG_SPAN UINT64_C(1000000000)
#define PATIENCE 2 /* times the longest wait that did end */

struct lp_leak_site {
    uint64_t longest_ns; /* of the suspensions that ended in a resume or in collection */
    uint64_t collected;
};

/* When a coroutine last yielded, by the clock and by the count of all resumes. */
struct lp_arrival {
    uint64_t since, resumes;
};

struct lp_survivor {
    uint64_t since, resumes;
    uint32_t stack;
    bool is_held;
};

static void note_ended(struct lp_leaks *leaks, const struct lp_coroutine *coroutine,
                       uint64_t since) {
    struct lp_leak_site *site = LP_AT(leaks->sites, coroutine->stack);
    site->longest_ns = LP_MAX(site->longest_ns, leaks->observer.model->now - since);
}

/* Whether arrivals are spread along `first` to `last`: three quarters have a part of them. */
static bool is_spread(const struct lp_survivor *all, size_t count, bool by_resumes, uint64_t last) {
    uint64_t first = by_resumes ? all[0].resumes : all[0].since;
    size_t quarters[4] = {0}, filled = 0;
    if (last <= first) return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t at = by_resumes ? all[i].resumes : all[i].since;
        quarters[at <= first
                     ? 0
                     : LP_MIN((size_t)(4.0 * (double)(at - first) / (double)(last - first)), 3)]++;
    }
    for (int i = 0; i < 4; i++) filled += quarters[i] * 16 >= count;
    return filled >= 3;
}

/* A server may sit idle long after its load, so the work done is a second measure of time. */
static bool keeps_coming(const struct lp_leaks *leaks, const struct lp_survivor *all, size_t count,
                         uint64_t until) {
    uint64_t span = all[count - 1].since - all[0].since;
    if (span < LEAST_SPAN) return false;
    return is_spread(all, count, false, until) ||
           ((span >= LONG_SPAN || span >= (until - all[0].since) / 4) &&
            is_spread(all, count, true, leaks->resumes));
}

/* `all` are the survivors at one stack, the oldest first. */
static void judge(struct lp_leaks *leaks, const struct lp_survivor *all, size_t count) {
    const struct lp_leak_site *site = LP_AT(leaks->sites, all[0].stack);
    uint64_t end = leaks->survivors_end, patience = LP_MIN(PATIENCE * site->longest_ns, end);
    while (count && all[count - 1].since > end - patience) count--;
    if (count < LEAST_COUNT || !keeps_coming(leaks, all, count, end - patience)) return;
    struct lp_finding leak = {LP_FOUND_LEAK, all[0].stack, .stack = all[0].stack,
                              .begin = all[0].since, .end = end};
    size_t held = 0;
    for (size_t i = 0; i < count; i++) {
        lp_tally_add(&leak.tally, end - all[i].since);
        held += all[i].is_held;
    }
    leak.confirmed = held >= LEAST_COUNT / 2;
    leak.per_second = 1e9 * (double)(count - 1) / (double)(all[count - 1].since - all[0].since);
    /* Where many have been collected, the rest most likely only await the collector. */
    if (leak.confirmed || site->collected * 4 < count) lp_findings_add(leaks->findings, leak);
}

static int by_stack_then_age(const void *left, const void *right) {
    const struct lp_survivor *a = left, *b = right;
    return a->stack != b->stack ? LP_DESCENDING(b->stack, a->stack)
                                : LP_DESCENDING(b->since, a->since);
}

static void judge_survivors(struct lp_leaks *leaks) {
    struct lp_survivor *all = leaks->survivors.items;
    LP_SORT(leaks->survivors, by_stack_then_age);
    for (size_t first = 0, end = 0; first < leaks->survivors.count; first = end) {
        while (end < leaks->survivors.count && all[end].stack == all[first].stack) end++;
        judge(leaks, all + first, end - first);
    }
    leaks->survivors.count = 0;
}

static void on_resume(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_coroutine *coroutine) {
    struct lp_leaks *leaks = (struct lp_leaks *)observer;
    (void)thread;
    if (leaks->survivors.count) judge_survivors(leaks);
    if (coroutine->has_yielded) note_ended(leaks, coroutine, coroutine->since);
    LP_AT(leaks->coroutines, coroutine->handle)->resumes = ++leaks->resumes;
}

/* The span before the end has been closed by then, so its start is kept here. */
static void on_slice_end(struct lp_observer *observer, const struct lp_thread *thread,
                         const struct lp_coroutine *coroutine) {
    (void)thread;
    LP_AT(((struct lp_leaks *)observer)->coroutines, coroutine->handle)->since =
        observer->model->now;
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct lp_leaks *leaks = (struct lp_leaks *)observer;
    struct lp_arrival *kept = LP_AT(leaks->coroutines, coroutine->handle), arrival = *kept;
    *kept = (struct lp_arrival){0, 0};
    if (coroutine->state != LP_SUSPENDED || !coroutine->has_yielded) return;
    arrival.since = LP_MAX(arrival.since, observer->model->window.begin);
    if (fate == LP_FATE_COLLECTED) {
        note_ended(leaks, coroutine, arrival.since);
        leaks->sites.items[coroutine->stack].collected++;
    } else if (fate == LP_FATE_OUTLIVED) {
        if (leaks->survivors_end != observer->model->now) judge_survivors(leaks);
        leaks->survivors_end = observer->model->now;
        *LP_APPEND(leaks->survivors) = (struct lp_survivor){arrival.since, arrival.resumes,
                                                            coroutine->stack, coroutine->is_held};
    }
}

static void on_finish(struct lp_observer *observer) {
    judge_survivors((struct lp_leaks *)observer);
}

void lp_leaks_init(struct lp_leaks *leaks, struct lp_model *model, struct lp_findings *findings) {
    *leaks = (struct lp_leaks){.observer = {.resume = on_resume,
                                            .slice_end = on_slice_end,
                                            .coroutine_end = on_coroutine_end,
                                            .finish = on_finish},
                               .findings = findings};
    lp_model_observe(model, &leaks->observer);
}

void lp_leaks_free(struct lp_leaks *leaks) {
    free(leaks->coroutines.items);
    free(leaks->sites.items);
    free(leaks->survivors.items);
}
