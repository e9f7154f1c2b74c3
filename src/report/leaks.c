/* leaks.c: judges the coroutines that are still suspended when their state, their process or the
 * recording ends.
 *
 * One that is back where it has been woken before is idle, as a connection or a pool's worker is.
 * Those that have waited no longer than others there did before waking are merely waiting. Of the
 * rest, those that all came early are long-lived. A leak keeps coming.
 */
#include "src/report/leaks.h"

#include <string.h>

#define LEAST_COUNT 10
#define LEAST_SPAN UINT64_C(10000000) /* nanoseconds from the first arrival to the last */
#define LONG_SPAN UINT64_C(1000000000)
#define PATIENCE 2    /* times a long wait that did end */
#define RARE 8        /* ended waits are too rare to go by, below one for this many survivors */
#define REMEMBERED 4  /* places at which a coroutine was woken */
#define MAGNITUDES 48 /* powers of two, of nanoseconds */

struct lp_leak_site {
    uint32_t task;
    uint64_t collected;
    /* Of the suspensions that ended in a resume or in collection: */
    uint64_t longest_ns, ended[MAGNITUDES];
};

/* A server may sit idle long after its load, so work done is a measure of time too. */
enum clock { BY_TIME, BY_RESUMES, BY_FINISHES, CLOCKS };

struct lp_arrival {
    uint64_t at[CLOCKS]; /* its last yield */
    uint32_t woken_at[REMEMBERED];
    bool changed_task; /* it has been woken in more than one task */
};

struct lp_survivor {
    uint64_t at[CLOCKS];
    uint32_t stack;
    bool is_held;
};

static uint32_t body_of(const struct lp_leaks *leaks, const struct lp_coroutine *coroutine) {
    return lp_frame_of(leaks->lens->names, coroutine->body)->function;
}

static struct lp_leak_site *known_site(const struct lp_leaks *leaks, uint32_t stack) {
    return &leaks->sites.items[leaks->site_numbers.items[stack] - 1];
}

static inline struct lp_leak_site *site_of(struct lp_leaks *leaks,
                                           const struct lp_coroutine *coroutine) {
    uint32_t *number = LP_AT(leaks->site_numbers, coroutine->stack);
    if (!*number) {
        uint32_t task = lp_task_of(leaks->lens, body_of(leaks, coroutine), coroutine->stack);
        LP_APPEND(leaks->sites)->task = task;
        *number = (uint32_t)leaks->sites.count;
    }
    return known_site(leaks, coroutine->stack);
}

static void note_ended(struct lp_leak_site *site, uint64_t length) {
    site->longest_ns = LP_MAX(site->longest_ns, length);
    site->ended[LP_MIN(63 - __builtin_clzll(length | 1), MAGNITUDES - 1)]++;
}

static bool was_woken_at(const struct lp_arrival *arrival, uint32_t stack) {
    for (int i = 0; i < REMEMBERED; i++)
        if (arrival->woken_at[i] == stack) return stack != 0;
    return false;
}

static inline void note_woken(struct lp_leaks *leaks, struct lp_arrival *arrival, uint32_t stack) {
    uint32_t *places = arrival->woken_at;
    if (was_woken_at(arrival, stack)) return;
    arrival->changed_task |=
        places[0] && known_site(leaks, places[0])->task != known_site(leaks, stack)->task;
    memmove(places + 1, places, (REMEMBERED - 1) * sizeof *places);
    places[0] = stack;
}

/* A pool's coroutine is idle between tasks. Within one it may be stuck, wherever it woke before. */
static bool is_idle(struct lp_leaks *leaks, const struct lp_coroutine *coroutine,
                    const struct lp_arrival *arrival) {
    uint32_t task = site_of(leaks, coroutine)->task, last = arrival->woken_at[0];
    bool is_pooled = !lp_is_users(leaks->lens, body_of(leaks, coroutine)) &&
                     (arrival->changed_task || (last && known_site(leaks, last)->task != task));
    return is_pooled ? !lp_is_users(leaks->lens, task) : was_woken_at(arrival, coroutine->stack);
}

/* How long a coroutine may wait here and still be expected to wake. */
static uint64_t patience_at(const struct lp_leak_site *site, size_t survivors) {
    uint64_t ended = 0;
    for (int magnitude = MAGNITUDES; magnitude--;)
        if ((ended += site->ended[magnitude]) * RARE >= survivors)
            return PATIENCE * LP_MIN(site->longest_ns, UINT64_C(2) << magnitude);
    return 0;
}

/* Whether arrivals are spread from the first to `last`: three quarters have a part of them. */
static bool is_spread(const struct lp_survivor *all, size_t count, enum clock clock,
                      uint64_t last) {
    uint64_t first = all[0].at[clock];
    size_t quarters[4] = {0}, filled = 0;
    if (last <= first) return false;
    for (size_t i = 0; i < count; i++) {
        double part = (double)(all[i].at[clock] - first) / (double)(last - first);
        quarters[part < 1 ? (size_t)(4 * part) : 3]++;
    }
    for (int i = 0; i < 4; i++) filled += quarters[i] * 16 >= count;
    return filled >= 3;
}

/* A brief burst is how a pool starts, unless as many other coroutines came and went meanwhile. */
static bool keeps_coming(const struct lp_leaks *leaks, const struct lp_survivor *all, size_t count,
                         uint64_t until) {
    const uint64_t *first = all[0].at, *last = all[count - 1].at;
    uint64_t span = last[BY_TIME] - first[BY_TIME];
    if (span && last[BY_FINISHES] - first[BY_FINISHES] >= count - 1 &&
        is_spread(all, count, BY_FINISHES, leaks->finishes))
        return true;
    if (span < LEAST_SPAN) return false;
    return is_spread(all, count, BY_TIME, until) ||
           ((span >= LONG_SPAN || span >= (until - first[BY_TIME]) / 4) &&
            is_spread(all, count, BY_RESUMES, leaks->resumes));
}

/* `all` are the survivors at one stack, the oldest first. */
static void judge(struct lp_leaks *leaks, const struct lp_survivor *all, size_t count) {
    const struct lp_leak_site *site = known_site(leaks, all[0].stack);
    uint64_t end = leaks->survivors_end, until = end - LP_MIN(patience_at(site, count), end);
    while (count && all[count - 1].at[BY_TIME] > until) count--;
    size_t old = 0; /* when those from before the window came is not known */
    while (old < count && all[old].at[BY_TIME] <= leaks->observer.model->window.begin) old++;
    if (count - old < LEAST_COUNT || !keeps_coming(leaks, all + old, count - old, until)) return;
    struct lp_finding leak = {LP_FOUND_LEAK, all[0].stack, .stack = all[0].stack,
                              .begin = all[0].at[BY_TIME], .end = end};
    size_t held = 0;
    for (size_t i = 0; i < count; i++) {
        lp_tally_add(&leak.tally, end - all[i].at[BY_TIME]);
        held += all[i].is_held;
    }
    leak.confirmed = held >= LEAST_COUNT / 2;
    leak.per_second = 1e9 * (double)(count - old - 1) /
                      (double)(all[count - 1].at[BY_TIME] - all[old].at[BY_TIME]);
    /* Where many have been collected, the rest most likely only await the collector. */
    if (leak.confirmed || site->collected * 4 < count) lp_findings_add(leaks->findings, leak);
}

static int by_stack_then_age(const void *left, const void *right) {
    const struct lp_survivor *a = left, *b = right;
    return a->stack != b->stack ? LP_DESCENDING(b->stack, a->stack)
                                : LP_DESCENDING(b->at[BY_TIME], a->at[BY_TIME]);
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

LP_INLINE void note_resume(struct lp_leaks *leaks, const struct lp_coroutine *coroutine,
                           uint64_t time) {
    if (leaks->survivors.count) judge_survivors(leaks);
    leaks->resumes++;
    if (!coroutine->has_yielded) return;
    note_ended(site_of(leaks, coroutine), time - coroutine->since);
    note_woken(leaks, LP_AT(leaks->coroutines, coroutine->handle), coroutine->stack);
}

/* The span before the end has been closed by then, so its start is kept here. */
LP_INLINE void note_arrival(struct lp_leaks *leaks, const struct lp_coroutine *coroutine,
                            uint64_t time) {
    uint64_t *at = LP_AT(leaks->coroutines, coroutine->handle)->at;
    at[BY_TIME] = time;
    at[BY_RESUMES] = leaks->resumes;
    at[BY_FINISHES] = leaks->finishes;
}

static void on_resume(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_coroutine *coroutine) {
    (void)thread;
    note_resume((struct lp_leaks *)observer, coroutine, observer->model->now);
}

static void on_slice_end(struct lp_observer *observer, const struct lp_thread *thread,
                         const struct lp_coroutine *coroutine) {
    (void)thread;
    note_arrival((struct lp_leaks *)observer, coroutine, observer->model->now);
}

static void on_whole_slice(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                           const struct lp_whole_slice *slice) {
    note_resume((struct lp_leaks *)observer, coroutine, slice->begin);
    note_arrival((struct lp_leaks *)observer, coroutine, slice->end);
}

static void add_survivor(struct lp_leaks *leaks, const struct lp_coroutine *coroutine,
                         const struct lp_arrival *arrival) {
    if (leaks->survivors_end != leaks->observer.model->now) judge_survivors(leaks);
    leaks->survivors_end = leaks->observer.model->now;
    struct lp_survivor *survivor = LP_APPEND(leaks->survivors);
    *survivor = (struct lp_survivor){.stack = coroutine->stack, .is_held = coroutine->is_held};
    memcpy(survivor->at, arrival->at, sizeof survivor->at);
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct lp_leaks *leaks = (struct lp_leaks *)observer;
    struct lp_arrival *kept = LP_AT(leaks->coroutines, coroutine->handle), arrival = *kept;
    *kept = (struct lp_arrival){0};
    leaks->finishes += fate == LP_FATE_FINISHED || fate == LP_FATE_FAILED;
    if (coroutine->state != LP_SUSPENDED || !coroutine->has_yielded) return;
    arrival.at[BY_TIME] = LP_MAX(arrival.at[BY_TIME], observer->model->window.begin);
    if (fate == LP_FATE_COLLECTED) {
        struct lp_leak_site *site = site_of(leaks, coroutine);
        note_ended(site, observer->model->now - arrival.at[BY_TIME]);
        site->collected++;
    } else if (fate == LP_FATE_OUTLIVED && !is_idle(leaks, coroutine, &arrival)) {
        add_survivor(leaks, coroutine, &arrival);
    }
}

static void on_finish(struct lp_observer *observer) {
    judge_survivors((struct lp_leaks *)observer);
}

void lp_leaks_init(struct lp_leaks *leaks, struct lp_model *model, struct lp_lens *lens,
                   struct lp_findings *findings) {
    *leaks = (struct lp_leaks){.observer = {.resume = on_resume,
                                            .slice_end = on_slice_end,
                                            .whole_slice = on_whole_slice,
                                            .coroutine_end = on_coroutine_end,
                                            .finish = on_finish},
                               .findings = findings,
                               .lens = lens};
    lp_model_observe(model, &leaks->observer);
}

void lp_leaks_free(struct lp_leaks *leaks) {
    free(leaks->coroutines.items);
    free(leaks->sites.items);
    free(leaks->site_numbers.items);
    free(leaks->survivors.items);
}
