/* sleeps.h: decides which of a thread's slow calls slept, and for how long, from the kernel's
 * counts.
 *
 * The thread itself only times its calls, since asking the kernel after each would double its cost.
 */
#ifndef LP_SCHED_SLEEPS_H
#define LP_SCHED_SLEEPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "src/wire/calls.h"

struct lp_slow_call {
    uint64_t begin, end;
    uint64_t asleep_ns; /* the verdict; the sleep ends with the call */
    enum lp_call_kind kind;
    uint32_t site;      /* the same for calls of one function from one place */
    bool sends;         /* and so may be preempted by the thread that it wakes */
    bool was_preempted; /* then it did not sleep, and `asleep_ns` is its wait for a CPU */
};

#define LP_SLEEP_HABITS 32

/* How often the calls of each site have slept, and not. Start it zeroed. */
struct lp_sleep_habits {
    struct lp_sleep_habit {
        uint32_t site;
        uint16_t slept, awake;
    } all[LP_SLEEP_HABITS];
};

/* What the kernel counted over a stretch that holds the calls. */
struct lp_sleep_counts {
    uint64_t sleeps, preemptions;
    uint64_t missing_ns; /* the most time that the thread can have been off CPU */
    uint64_t delay_ns;   /* of that, waiting for a CPU */
};

/* Whether the call is a send whose time the preemptions explain. If so, takes one out of them. */
bool lp_take_preemption(const struct lp_slow_call *call, struct lp_sleep_counts *counts);

/* Whether the call should get a sleep that may be a later call's. It should not if a wait for a CPU
 * explains its length, and it is a send or its site seldom sleeps. */
bool lp_claims_sleep(const struct lp_sleep_habits *habits, const struct lp_slow_call *call,
                     struct lp_sleep_counts *counts);

/* Returns how many slept. */
size_t lp_share_sleep(struct lp_sleep_habits *habits, struct lp_slow_call *calls, size_t count,
                      struct lp_sleep_counts counts);

/* Where the kernel gives no counts, as for a thread that has ended. */
void lp_guess_sleep(struct lp_slow_call *calls, size_t count);

#endif
