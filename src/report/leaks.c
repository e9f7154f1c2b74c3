/* leaks.c: judges the coroutines that are still suspended when their state, their process or the
 * recording ends.
 *
 * They pile up in two ways. The stuck have never been woken where they are, and are grouped by that
 * stack. The lingering are back where they were woken before, as a ticker or a connection is, and
 * are grouped by their body. In either group, those that are no older than others were at their end
 * are merely waiting, and those that all came early are long-lived. A leak keeps coming.
 */
#include "src/report/leaks.h"

#include <fnmatch.h>
#include <string.h>

#define LEAST_COUNT 10
#define LEAST_SPAN UINT64_C(10000000) /* nanoseconds from the first arrival to the last */
#define LONG_SPAN UINT64_C(1000000000)
#define TASKS_WAIT UINT64_C(1000000)
#define PATIENCE 2    /* times a long wait that did end */
#define RARE 8        /* ended waits are too rare to go by, below one for this many survivors */
#define REMEMBERED 4  /* places at which a coroutine was woken */
#define MAGNITUDES 48 /* powers of two, of nanoseconds */

/* How long something lasted that did end. */
struct lengths {
    uint64_t count, longest_ns, by_magnitude[MAGNITUDES];
};

struct lp_leak_site {
    uint32_t task;
    uint64_t collected, rewoken; /* the second counts wakes of one that was woken here before */
    struct lengths suspensions;
};

struct lp_leak_body {
    uint64_t started, first_start;
    struct lengths *lives; /* NULL until one has ended */
};

/* A server may sit idle long after its load, so work done is a measure of time too. */
enum clock { BY_TIME, BY_RESUMES, BY_FINISHES, CLOCKS };

struct lp_newcomer {
    uint64_t at[CLOCKS]; /* its last yield */
    uint32_t woken_at[REMEMBERED];
    uint64_t last_woken;
    bool changed_task; /* it has been woken in more than one task */
    bool has_waited;   /* for longer than a generator does */
};

struct lp_survivor {
    uint64_t at[CLOCKS];
    uint64_t born;
    uint32_t stack, body;
    bool is_held, is_pooled, has_waited, lingers;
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

static void note_length(struct lengths *lengths, uint64_t length) {
    lengths->count++;
    lengths->longest_ns = LP_MAX(lengths->longest_ns, length);
    lengths->by_magnitude[LP_MIN(63 - __builtin_clzll(length | 1), MAGNITUDES - 1)]++;
}

static bool was_woken_at(const struct lp_newcomer *arrival, uint32_t stack) {
    for (int i = 0; i < REMEMBERED; i++)
        if (arrival->woken_at[i] == stack) return stack != 0;
    return false;
}

static inline void note_woken(struct lp_leaks *leaks, struct lp_newcomer *arrival, uint32_t stack) {
    uint32_t *places = arrival->woken_at;
    arrival->changed_task |=
        places[0] && known_site(leaks, places[0])->task != known_site(leaks, stack)->task;
    memmove(places + 1, places, (REMEMBERED - 1) * sizeof *places);
    places[0] = stack;
}

/* A library's coroutine that runs one task after another. */
static bool is_pooled(struct lp_leaks *leaks, const struct lp_coroutine *coroutine,
                      const struct lp_newcomer *arrival) {
    uint32_t task = site_of(leaks, coroutine)->task, last = arrival->woken_at[0];
    return !lp_is_users(leaks->lens, body_of(leaks, coroutine)) &&
           (arrival->changed_task || (last && known_site(leaks, last)->task != task));
}

/* How long a survivor may have lasted and still be expected to end. */
static uint64_t patience_of(const struct lengths *lengths, size_t survivors) {
    uint64_t ended = 0;
    for (int magnitude = MAGNITUDES; lengths && magnitude--;)
        if ((ended += lengths->by_magnitude[magnitude]) * RARE >= survivors)
            return PATIENCE * LP_MIN(lengths->longest_ns, UINT64_C(2) << magnitude);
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

/* A pool or a server's connections may grow for long, so they must still be growing at the end. */
static bool still_grows(const struct lp_survivor *all, size_t count, uint64_t until) {
    uint64_t first = all[0].at[BY_TIME];
    size_t late = LP_MAX(count / 16, 1);
    return all[count - 1].at[BY_TIME] - first >= LEAST_SPAN &&
           is_spread(all, count, BY_TIME, until) &&
           all[count - late].at[BY_TIME] >= until - (until - first) / 4;
}

static uint32_t commonest_stack(const struct lp_survivor *all, size_t count) {
    struct lp_map counts = {0};
    uint32_t commonest = 0, most = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t seen = lp_map_get(&counts, all[i].stack) + 1;
        lp_map_put(&counts, all[i].stack, seen);
        if (seen > most) most = seen, commonest = all[i].stack;
    }
    lp_map_free(&counts);
    return commonest;
}

/* The first `old` of them came before the window. */
static struct lp_finding leak_of(struct lp_leaks *leaks, const struct lp_survivor *all,
                                 size_t count, size_t old) {
    const struct lp_leak_body *body = LP_AT(leaks->bodies, all[0].body);
    uint64_t end = leaks->survivors_end;
    uint32_t stack = commonest_stack(all, count);
    struct lp_finding leak = {LP_FOUND_LEAK, stack, .stack = stack, .begin = all[0].at[BY_TIME],
                              .end = end};
    size_t held = 0;
    for (size_t i = 0; i < count; i++) {
        lp_tally_add(&leak.tally, end - all[i].at[BY_TIME]);
        held += all[i].is_held;
        leak.woken += all[i].lingers;
    }
    leak.is_held = held >= LEAST_COUNT / 2;
    leak.may_time_out = leak.woken != 0;
    leak.confirmed = leak.is_held && !leak.may_time_out;
    leak.per_second = 1e9 * (double)(count - old - 1) /
                      (double)(all[count - 1].at[BY_TIME] - all[old].at[BY_TIME]);
    leak.started = body->started;
    leak.ended = body->lives ? body->lives->count : 0;
    leak.span_ns = end - body->first_start;
    return leak;
}

/* `all` are the survivors of one group, the oldest first. */
static void judge(struct lp_leaks *leaks, const struct lp_survivor *all, size_t count) {
    const struct lp_leak_site *site = known_site(leaks, all[0].stack);
    const struct lengths *ended =
        all[0].lingers ? LP_AT(leaks->bodies, all[0].body)->lives : &site->suspensions;
    uint64_t end = leaks->survivors_end, until = end - LP_MIN(patience_of(ended, count), end);
    while (count && all[count - 1].at[BY_TIME] > until) count--;
    size_t old = 0, tasks = 0; /* when those from before the window came is not known */
    while (old < count && all[old].at[BY_TIME] <= leaks->observer.model->window.begin) old++;
    if (count - old < LEAST_COUNT) return;
    if (all[0].lingers || site->rewoken >= count
            ? !still_grows(all + old, count - old, until)
            : !keeps_coming(leaks, all + old, count - old, until))
        return;
    struct lp_finding leak = leak_of(leaks, all, count, old);
    for (size_t i = 0; i < count; i++) tasks += all[i].has_waited;
    /* Abandoned generators look the same while they await the collector. */
    bool may_be_garbage = site->collected * 4 >= count || (all[0].lingers && 2 * tasks < count);
    if (leak.is_held || !may_be_garbage) lp_findings_add(leaks->findings, leak);
}

static uint64_t group_of(const struct lp_survivor *survivor) {
    return lp_pair(survivor->lingers, survivor->lingers ? survivor->body : survivor->stack);
}

static int by_group_then_age(const void *left, const void *right) {
    const struct lp_survivor *a = left, *b = right;
    return group_of(a) != group_of(b) ? LP_DESCENDING(group_of(b), group_of(a))
                                      : LP_DESCENDING(b->at[BY_TIME], a->at[BY_TIME]);
}

static void judge_survivors(struct lp_leaks *leaks) {
    struct lp_survivor *all = leaks->survivors.items;
    struct lp_map lingering = {0};
    LP_EACH (each, leaks->survivors)
        if (each->lingers)
            lp_map_put(&lingering, each->stack, lp_map_get(&lingering, each->stack) + 1);
    LP_EACH (each, leaks->survivors) { /* the youngest tickers have yet to tick */
        uint32_t crowd = lp_map_get(&lingering, each->stack);
        each->lingers |= crowd >= LEAST_COUNT && !each->is_pooled &&
                         leaks->survivors_end - each->at[BY_TIME] <=
                             patience_of(&known_site(leaks, each->stack)->suspensions, 1);
        if (each->lingers) each->at[BY_TIME] = each->born;
    }
    lp_map_free(&lingering);
    LP_SORT(leaks->survivors, by_group_then_age);
    for (size_t first = 0, end = 0; first < leaks->survivors.count; first = end) {
        while (end < leaks->survivors.count && group_of(&all[end]) == group_of(&all[first])) end++;
        judge(leaks, all + first, end - first);
    }
    leaks->survivors.count = 0;
}

static void note_start(struct lp_leaks *leaks, const struct lp_coroutine *coroutine,
                       uint64_t time) {
    struct lp_leak_body *body = LP_AT(leaks->bodies, body_of(leaks, coroutine));
    if (!body->started++) body->first_start = time;
}

LP_INLINE void note_resume(struct lp_leaks *leaks, const struct lp_coroutine *coroutine,
                           uint64_t time) {
    if (leaks->survivors.count) judge_survivors(leaks);
    leaks->resumes++;
    if (!coroutine->has_yielded) {
        note_start(leaks, coroutine, time);
        return;
    }
    struct lp_leak_site *site = site_of(leaks, coroutine);
    struct lp_newcomer *arrival = LP_AT(leaks->coroutines, coroutine->handle);
    note_length(&site->suspensions, time - coroutine->since);
    arrival->has_waited |= time - coroutine->since >= TASKS_WAIT;
    arrival->last_woken = time;
    if (was_woken_at(arrival, coroutine->stack))
        site->rewoken++;
    else
        note_woken(leaks, arrival, coroutine->stack);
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

/* A pool's coroutine is idle between tasks. Within one it may be stuck, wherever it woke before.
 * One that is still woken when it is old is evidently held. */
static void add_survivor(struct lp_leaks *leaks, const struct lp_coroutine *coroutine,
                         const struct lp_newcomer *arrival) {
    const struct lp_model *model = leaks->observer.model;
    bool pooled = is_pooled(leaks, coroutine, arrival);
    uint64_t born = LP_MAX(coroutine->born, model->window.begin);
    if (pooled && !lp_is_users(leaks->lens, site_of(leaks, coroutine)->task)) return;
    if (leaks->survivors_end != model->now) judge_survivors(leaks);
    leaks->survivors_end = model->now;
    struct lp_survivor *survivor = LP_APPEND(leaks->survivors);
    *survivor = (struct lp_survivor){
        .born = born,
        .stack = coroutine->stack,
        .body = body_of(leaks, coroutine),
        .is_held = coroutine->is_held ||
                   (arrival->has_waited && arrival->last_woken > born + (model->now - born) / 2),
        .is_pooled = pooled,
        .has_waited = arrival->has_waited,
        .lingers = !pooled && was_woken_at(arrival, coroutine->stack)};
    memcpy(survivor->at, arrival->at, sizeof survivor->at);
}

static void note_life(struct lp_leaks *leaks, const struct lp_coroutine *coroutine) {
    struct lp_leak_body *body = LP_AT(leaks->bodies, body_of(leaks, coroutine));
    if (!body->lives) body->lives = lp_alloc(sizeof *body->lives);
    note_length(body->lives, leaks->observer.model->now - coroutine->born);
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct lp_leaks *leaks = (struct lp_leaks *)observer;
    struct lp_newcomer *kept = LP_AT(leaks->coroutines, coroutine->handle), arrival = *kept;
    *kept = (struct lp_newcomer){0};
    leaks->finishes += fate == LP_FATE_FINISHED || fate == LP_FATE_FAILED;
    if (fate != LP_FATE_OUTLIVED) note_life(leaks, coroutine);
    if (coroutine->state != LP_SUSPENDED || !coroutine->has_yielded) return;
    arrival.at[BY_TIME] = LP_MAX(arrival.at[BY_TIME], observer->model->window.begin);
    if (fate == LP_FATE_COLLECTED) {
        struct lp_leak_site *site = site_of(leaks, coroutine);
        note_length(&site->suspensions, observer->model->now - arrival.at[BY_TIME]);
        site->collected++;
    } else if (fate == LP_FATE_OUTLIVED) {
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

static bool speaks_of_time(const char *text) {
    static const char *const words[] = {"sleep", "time", "delay", "deadline", "expir"};
    for (size_t i = 0; i < LP_COUNT(words); i++)
        if (strcasestr(text, words[i])) return true;
    return false;
}

/* A timeout is ruled out only where the user's code shows a wait that is given no argument, and no
 * caller speaks of time or passes a number. */
static bool may_time_out(struct lp_lens *lens, uint32_t stack) {
    const struct lp_names *names = lens->names;
    uint32_t lead = lp_lead_frame(lens, stack);
    for (uint32_t at = stack; at; at = lp_frame_of(names, at)->caller) {
        const struct lp_frame *frame = lp_frame_of(names, at);
        const char *line = lp_line_of(names, lp_source_of(lp_function_of(names, frame->function)),
                                      (uint32_t)frame->line);
        if (speaks_of_time(lp_function_name(names, frame->function)) ||
            (at == lead && (!line || !strstr(line, "()"))))
            return true;
        if (line && lp_is_users(lens, frame->function) &&
            (speaks_of_time(line) || fnmatch("*[ (,.][0-9]*)*", line, 0) == 0))
            return true;
    }
    return false;
}

void lp_leaks_doubt(struct lp_findings *findings, struct lp_lens *lens) {
    LP_EACH (leak, findings->list) {
        if (leak->kind != LP_FOUND_LEAK || !may_time_out(lens, leak->stack)) continue;
        leak->may_time_out = true;
        leak->confirmed = false;
    }
}

void lp_leaks_free(struct lp_leaks *leaks) {
    free(leaks->coroutines.items);
    LP_EACH (body, leaks->bodies) free(body->lives);
    free(leaks->bodies.items);
    free(leaks->sites.items);
    free(leaks->site_numbers.items);
    free(leaks->survivors.items);
}
