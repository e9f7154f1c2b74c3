/* loops.h: tells an event loop's own wait from a wait that holds the loop up.
 *
 * Nothing marks an event loop, so it is known by its habits. It waits in epoll, or
 * again and again on several descriptors or in the host's own code, or else it sleeps and then
 * resumes the coroutines that were waiting. A place is
 * judged by all the waits there, so the answer is final only at the end.
 */
#ifndef LP_REPORT_LOOPS_H
#define LP_REPORT_LOOPS_H

#include "src/model/model.h"

#define LP_LOOP_CALLS 32

/* A place where a coroutine waits; its ordinal is 0 outside coroutines. */
struct lp_waiting_place {
    uint64_t site, waiter;
};

struct lp_thread_loop {
    bool has_waited, uses_epoll;
    uint32_t stack;                /* of its last wait */
    uint64_t site;                 /* likewise */
    uint64_t owner;                /* the coroutine that runs it, or 0 */
    struct lp_waiting_place habit; /* the last that is the loop's if it is repeated */
    struct lp_waiting_place trial; /* taken for the loop's on the strength of one wait */
    /* The last wait that would be the loop's if resumes follow: */
    struct lp_waiting_place last;
    uint64_t last_begin;
    uint32_t last_stack;
    bool may_resume, is_repeated;
    /* Frames that have called something other than the wait. A wait has followed the first
     * `proven`, so those are within the loop. */
    uint32_t calls[LP_LOOP_CALLS];
    uint8_t call_count, proven;
};

struct lp_loops {
    LP_ARRAY(struct lp_thread_loop) threads; /* by handle */
    struct lp_map sites;                     /* lp_site_of each place that is a loop's */
};

static inline uint64_t lp_site_of(const struct lp_wait *wait) {
    return lp_site_key(wait->stack, wait->call);
}

enum lp_whose_wait { LP_NOT_THE_LOOPS, LP_MAYBE_THE_LOOPS, LP_THE_LOOPS };

/* What can be said so far of the wait that the thread is in. */
enum lp_whose_wait lp_loops_judge(struct lp_loops *loops, const struct lp_model *model,
                                  const struct lp_thread *thread);

/* The thread's wait is ending. Returns whether it is known to be the loop's. */
bool lp_loops_wait(struct lp_loops *loops, const struct lp_model *model,
                   const struct lp_thread *thread);

static inline bool lp_has_slept_through(const struct lp_thread_loop *loop,
                                        const struct lp_coroutine *coroutine) {
    return coroutine->has_yielded && coroutine->since <= loop->last_begin;
}

/* Returns whether this resume shows the wait before it to have been the loop's. */
bool lp_loops_resume(struct lp_loops *loops, const struct lp_model *model,
                     const struct lp_thread *thread, const struct lp_coroutine *coroutine);

/* The thread was seen at this stack, outside the coroutines that its loop runs. */
void lp_loops_see(struct lp_loops *loops, const struct lp_model *model, uint32_t thread,
                  uint32_t stack);

/* Whether a stack lies within the function that runs the thread's loop, as a callback's does. */
bool lp_loops_contain(struct lp_loops *loops, const struct lp_model *model, uint32_t thread,
                      uint32_t stack);

/* Whether it lies within the Lua function that waits, as that of a loop written in Lua may; or
 * within a call that the loop has been seen to make between two waits. */
bool lp_loops_may_contain(struct lp_loops *loops, const struct lp_model *model, uint32_t thread,
                          uint32_t stack);

/* Gives an LP_EVENT_LOOP for each known loop; and takes one in. */
void lp_loops_retell(const struct lp_loops *loops, const struct lp_model *model,
                     struct lp_sink *sink);
void lp_loops_recall(struct lp_loops *loops, const struct lp_model *model,
                     const struct lp_event *event);

void lp_loops_free(struct lp_loops *loops);

#endif
