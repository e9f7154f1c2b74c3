/* delays.h: what kept each thread from resuming its coroutines.
 *
 * Nothing says when a suspended coroutine became ready. But none was ready when its loop last went
 * to sleep, and a loop runs what is ready within two turns. What held or preempted the thread after
 * that has delayed the coroutine. So has what interrupted a wait that was otherwise of usual
 * length, and another thread's stall that fills most of a wait and ends with it.
 */
#ifndef LP_REPORT_DELAYS_H
#define LP_REPORT_DELAYS_H

#include "src/report/spending.h"

/* A time in which a thread was preempted, or held by one piece of Lua, or both. */
struct lp_delay {
    uint64_t begin, end;
    uint64_t held_ns;
    uint32_t stack; /* that held it */
};

/* The latest, in order of time. They do not overlap. */
struct lp_delay_log {
    struct lp_delay *items;
    size_t count, capacity;
};

struct lp_delayed_thread {
    struct lp_delay_log log;
    uint64_t hold_begin;
    struct lp_spending hold; /* its samples and waits so far, all as LP_PART_CPU */
    enum lp_fitness fitness; /* of its idle wait */
    uint64_t woke, slept_ns; /* from its last idle sleep */
    uint64_t turns[2];       /* when its last two idle waits ended, the earlier first */
    uint64_t scheduler;      /* the last coroutine that resumed another, and had never yielded */
};

/* Start it zeroed, but for `model`, `lens` and `least_stall`. */
struct lp_delays {
    const struct lp_model *model;
    struct lp_lens *lens;
    uint64_t least_stall;
    LP_ARRAY(struct lp_delayed_thread) threads; /* by handle */
    LP_ARRAY(struct lp_delay_log) processes;    /* when any of its threads was preempted */
    struct lp_map process_index;
    uint64_t longest[2], longest_since; /* preemption: of the last few seconds, and those before */
};

static inline struct lp_delayed_thread *lp_delays_of(struct lp_delays *delays, uint32_t thread) {
    return LP_AT(delays->threads, thread);
}

/* Shorter holds are not named. */
static inline uint64_t lp_least_hold(const struct lp_delays *delays) {
    return delays->least_stall / 4 + 1;
}

void lp_delays_end_hold(struct lp_delays *delays, struct lp_delayed_thread *own, uint64_t time,
                        uint32_t body);

/* The thread turns from one piece of work to another. `body` stands for the one that ends. */
static inline void lp_delays_switch(struct lp_delays *delays, struct lp_delayed_thread *own,
                                    uint64_t time, uint32_t body) {
    if (time >= own->hold_begin + lp_least_hold(delays))
        lp_delays_end_hold(delays, own, time, body);
    own->hold_begin = time;
    own->hold.count = 0;
}

/* Whether the program had no say in that span of the thread. */
static inline bool lp_is_held_back(const struct lp_thread *thread, enum lp_state state) {
    return state == LP_RUNNABLE || thread->cpu == LP_CPU_STOPPED;
}

void lp_delays_see_span(struct lp_delays *delays, const struct lp_thread *thread,
                        const struct lp_span *span);
void lp_delays_see_sample(struct lp_delays *delays, const struct lp_thread *thread, uint32_t stack,
                          uint64_t ns);

/* Whether the thread has nothing to do in that wait. */
bool lp_delays_is_idle(struct lp_delays *delays, const struct lp_thread *thread,
                       const struct lp_wait *wait);

/* A wait has ended. Returns whether it was idle. */
bool lp_delays_see_wait(struct lp_delays *delays, const struct lp_thread *thread,
                        const struct lp_wait *wait);

/* How long a thread that wakes may have to wait for a CPU, which the kernel shows as more sleep. */
uint64_t lp_delays_noise(const struct lp_delays *delays, uint64_t now);

/* Adds to `spending` what delayed a coroutine that was suspended for `span`, where `usual_ns` is
 * usual, and that `thread` now resumes. Returns the sum. */
uint64_t lp_delays_explain(struct lp_delays *delays, const struct lp_thread *thread,
                           struct lp_window span, uint64_t usual_ns, struct lp_spending *spending);

void lp_delays_end_thread(struct lp_delays *delays, const struct lp_thread *thread);
void lp_delays_free(struct lp_delays *delays);

#endif
