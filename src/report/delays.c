#include "src/report/delays.h"

#include <string.h>

#include "src/wire/stamp.h"

#define LONGEST_LOG 256
#define MOST_PROCESSES 4096
#define LEAST_PREEMPTION 50000 /* nanoseconds */
#define NOISE_LASTS (5 * LP_SECOND)

static void append(struct lp_delay_log *log, struct lp_delay delay) {
    if (log->count == LONGEST_LOG) {
        log->count /= 2;
        memcpy(log->items, log->items + log->count, log->count * sizeof delay);
    }
    *LP_APPEND(*log) = delay;
}

/* Makes one of those that overlap. None ends later than the new one. */
static void unite(struct lp_delay_log *log, struct lp_delay delay) {
    for (; log->count && log->items[log->count - 1].end >= delay.begin; log->count--)
        delay.begin = LP_MIN(delay.begin, log->items[log->count - 1].begin);
    append(log, delay);
}

static struct lp_delay_log *process_log(struct lp_delays *delays, int32_t pid) {
    uint32_t number = lp_map_get(&delays->process_index, (uint32_t)pid);
    if (!number) {
        if (delays->process_index.count == MOST_PROCESSES) lp_map_free(&delays->process_index);
        number = (uint32_t)delays->process_index.count + 1;
        lp_map_put(&delays->process_index, (uint32_t)pid, number);
        LP_AT(delays->processes, number - 1)->count = 0;
    }
    return &delays->processes.items[number - 1];
}

uint64_t lp_delays_noise(const struct lp_delays *delays, uint64_t now) {
    if (now > delays->longest_since + 2 * NOISE_LASTS) return 0;
    return LP_MAX(delays->longest[0], delays->longest[1]);
}

static void note_noise(struct lp_delays *delays, uint64_t length, uint64_t now) {
    if (now > delays->longest_since + NOISE_LASTS) {
        delays->longest[1] = lp_delays_noise(delays, now) ? delays->longest[0] : 0;
        delays->longest[0] = 0;
        delays->longest_since = now;
    }
    delays->longest[0] = LP_MAX(delays->longest[0], length);
}

void lp_delays_see_span(struct lp_delays *delays, const struct lp_thread *thread,
                        const struct lp_span *span) {
    struct lp_delayed_thread *own = lp_delays_of(delays, thread->handle);
    struct lp_delay delay = {span->begin, span->end};
    if (!own->hold_begin) own->hold_begin = span->begin;
    if (span->end - span->begin < LEAST_PREEMPTION ||
        !(lp_is_held_back(thread, span->state) || span->state == LP_UNKNOWN))
        return;
    if (span->state == LP_RUNNABLE) note_noise(delays, span->end - span->begin, span->end);
    unite(process_log(delays, thread->pid), delay);
    if (own->log.count) delay.begin = LP_MAX(delay.begin, own->log.items[own->log.count - 1].end);
    append(&own->log, delay);
}

void lp_delays_see_sample(struct lp_delays *delays, const struct lp_thread *thread, uint32_t stack,
                          uint64_t ns) {
    lp_spending_add(&lp_delays_of(delays, thread->handle)->hold,
                    (struct lp_spent){LP_PART_CPU, stack, .ns = ns});
}

static bool is_in_lua(const struct lp_delays *delays, uint32_t stack) {
    const struct lp_names *names = delays->lens->names;
    uint32_t lead = lp_lead_frame(delays->lens, stack);
    return lp_is_lua(lp_function_of(names, lp_frame_of(names, lead)->function));
}

/* The thread's latest stall, if that ended within `slack` of the span's end. It may have given
 * its answer and not yet yielded, so one that goes on counts if it began with the span. */
static struct lp_delay stall_with(struct lp_delays *delays, const struct lp_thread *thread,
                                  struct lp_window span, uint64_t slack) {
    if (thread->handle >= delays->threads.count) return (struct lp_delay){0};
    const struct lp_delayed_thread *own = &delays->threads.items[thread->handle];
    if (thread->top && own->hold_begin >= span.begin && own->hold_begin <= span.begin + slack &&
        span.end >= own->hold_begin + delays->least_stall)
        return (struct lp_delay){own->hold_begin, span.end, span.end - own->hold_begin,
                                 lp_heaviest_stack(&own->hold, delays->lens, LP_PART_CPU)};
    for (size_t i = own->log.count; i-- && own->log.items[i].end + slack >= span.end;)
        if (own->log.items[i].held_ns >= delays->least_stall) return own->log.items[i];
    return (struct lp_delay){0};
}

/* Another thread's stall that `thread` seems to have waited for in that span, with only the time
 * that they share; else its stack is 0. */
static struct lp_delay stall_behind(struct lp_delays *delays, const struct lp_thread *thread,
                                    struct lp_window span, uint64_t slack) {
    LP_EACH (other, delays->model->threads) {
        if (!other->ordinal || other == thread || other->pid != thread->pid) continue;
        struct lp_delay stall = stall_with(delays, other, span, slack);
        stall.begin = LP_MAX(stall.begin, span.begin);
        if (stall.stack && stall.end >= stall.begin + (span.end - span.begin) / 2 &&
            is_in_lua(delays, stall.stack))
            return stall;
    }
    return (struct lp_delay){0};
}

/* A thread that is held outside Lua until another's stall ends has waited for a lock around Lua. */
static uint32_t holder_of(struct lp_delays *delays, const struct lp_delayed_thread *own,
                          struct lp_delay hold, uint32_t body) {
    size_t handle = (size_t)(own - delays->threads.items);
    uint32_t stack = lp_heaviest_stack(&own->hold, delays->lens, LP_PART_CPU), other = 0;
    if (!is_in_lua(delays, stack) && handle < delays->model->threads.count)
        other = stall_behind(delays, &delays->model->threads.items[handle],
                             (struct lp_window){hold.begin, hold.end}, (hold.end - hold.begin) / 4)
                    .stack;
    return other ? other : stack ? stack : body;
}

/* The hold takes the place of the preemptions within it. With no stack to name, it is excused. */
void lp_delays_end_hold(struct lp_delays *delays, struct lp_delayed_thread *own, uint64_t time,
                        uint32_t body) {
    struct lp_delay hold = {own->hold_begin, time};
    size_t before = own->log.count;
    uint64_t preempted = 0;
    if (!own->hold_begin) return;
    for (; before && own->log.items[before - 1].end > own->hold_begin; before--) {
        const struct lp_delay *within = &own->log.items[before - 1];
        preempted += within->end - within->begin;
        hold.begin = LP_MIN(hold.begin, within->begin);
        hold.end = LP_MAX(hold.end, within->end);
    }
    if (time - hold.begin < preempted + lp_least_hold(delays)) return;
    hold.held_ns = time - hold.begin - preempted;
    hold.stack = holder_of(delays, own, hold, body);
    own->log.count = before;
    append(&own->log, hold);
}

bool lp_delays_is_idle(struct lp_delays *delays, const struct lp_thread *thread,
                       const struct lp_wait *wait) {
    const struct lp_model *model = delays->model;
    const struct lp_delayed_thread *own = lp_delays_of(delays, thread->handle);
    if (!wait->call ||
        (thread->top && model->coroutines.items[thread->top].ordinal != own->scheduler))
        return false;
    enum lp_fitness fitness = lp_fitness_of(&model->names, wait);
    return fitness != LP_NEVER_IDLE && fitness >= own->fitness;
}

bool lp_delays_see_wait(struct lp_delays *delays, const struct lp_thread *thread,
                        const struct lp_wait *wait) {
    const struct lp_model *model = delays->model;
    struct lp_delayed_thread *own = lp_delays_of(delays, thread->handle);
    if (!lp_delays_is_idle(delays, thread, wait)) {
        if (wait->asleep_ns) lp_delays_see_sample(delays, thread, wait->stack, wait->asleep_ns);
        return false;
    }
    lp_delays_switch(delays, own, wait->begin, 0);
    own->fitness = lp_fitness_of(&model->names, wait);
    own->turns[0] = own->turns[1];
    own->turns[1] = own->hold_begin = model->now;
    if (!wait->asleep_ns) return true;
    own->woke = model->now;
    own->slept_ns = wait->asleep_ns;
    return true;
}

/* Going back from the resume: delays count from `busy_since`, and before that until `slack` of
 * undelayed time has passed. */
struct delay_search {
    struct lp_window span;
    uint64_t busy_since, slack;
    uint64_t held_ns, excused_ns;
    uint64_t busy_ns; /* of both, the part from `busy_since` */
};

/* Without `spending` it only adds up. */
static void search_log(struct delay_search *search, const struct lp_delay_log *log,
                       struct lp_spending *spending) {
    uint64_t delayed = 0;
    for (size_t i = log->count; i-- && log->items[i].end > search->span.begin;) {
        const struct lp_delay *delay = &log->items[i];
        uint64_t begin = LP_MAX(delay->begin, search->span.begin);
        uint64_t end = LP_MIN(delay->end, search->span.end);
        if (end <= begin) continue;
        if (end < search->busy_since && search->span.end - end > delayed + search->slack) break;
        double share = (double)delay->held_ns / (double)(delay->end - delay->begin);
        uint64_t held = delay->stack ? (uint64_t)(share * (double)(end - begin)) : 0;
        if (held && spending)
            lp_spending_add(spending,
                            (struct lp_spent){LP_PART_RUNNABLE, delay->stack, 0, 1, held});
        delayed += end - begin;
        search->held_ns += held;
        search->excused_ns += end - begin - LP_MIN(held, end - begin);
        if (end > search->busy_since) search->busy_ns += end - LP_MAX(begin, search->busy_since);
    }
}

/* Returns how much of `unexplained` was behind another thread's stall. */
static uint64_t explain_by_stall(struct lp_delays *delays, const struct lp_thread *thread,
                                 const struct delay_search *search, uint64_t unexplained,
                                 struct lp_spending *spending) {
    if (unexplained < delays->least_stall / 2) return 0;
    struct lp_delay stall = stall_behind(delays, thread, search->span, search->slack);
    uint64_t ns = LP_MIN(stall.end - stall.begin, unexplained);
    if (ns) lp_spending_add(spending, (struct lp_spent){LP_PART_RUNNABLE, stall.stack, 0, 1, ns});
    return ns;
}

uint64_t lp_delays_explain(struct lp_delays *delays, const struct lp_thread *thread,
                           struct lp_window span, uint64_t usual_ns, struct lp_spending *spending) {
    const struct lp_delayed_thread *own = lp_delays_of(delays, thread->handle);
    uint64_t busy_since = LP_MAX(span.begin, LP_MAX(own->woke, own->turns[0]));
    uint64_t noise = lp_delays_noise(delays, span.end);
    struct delay_search mine = {span, busy_since, 2 * usual_ns + LP_MS + noise};
    struct delay_search others = {span, span.end, mine.slack};
    search_log(&mine, &own->log, spending);
    search_log(&others, process_log(delays, thread->pid), NULL);
    uint64_t excused = mine.excused_ns, busy = span.end - LP_MIN(busy_since, span.end);
    if (own->fitness == LP_IDLE_FOR_MANY) excused += busy - LP_MIN(mine.busy_ns, busy);
    uint64_t rest = span.end - span.begin - LP_MIN(mine.held_ns, span.end - span.begin);
    excused = LP_MIN(LP_MAX(excused, others.excused_ns), rest);
    if (excused)
        lp_spending_add(spending, (struct lp_spent){LP_PART_RUNNABLE, .count = 1, .ns = excused});
    rest -= excused;
    rest -= explain_by_stall(delays, thread, &mine, rest - LP_MIN(usual_ns, rest), spending);
    if (own->woke > span.begin) spending->doubt_ns += LP_MIN(LP_MIN(own->slept_ns, rest), noise);
    return span.end - span.begin - rest;
}

static void free_thread(struct lp_delayed_thread *own) {
    free(own->log.items);
    lp_spending_free(&own->hold);
    *own = (struct lp_delayed_thread){0};
}

void lp_delays_end_thread(struct lp_delays *delays, const struct lp_thread *thread) {
    free_thread(lp_delays_of(delays, thread->handle));
}

void lp_delays_free(struct lp_delays *delays) {
    LP_EACH (own, delays->threads) free_thread(own);
    LP_EACH (log, delays->processes) free(log->items);
    free(delays->threads.items);
    free(delays->processes.items);
    lp_map_free(&delays->process_index);
}
