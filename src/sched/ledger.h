/* ledger.h: works out when a thread was off CPU, where the kernel does not say.
 *
 * It knows when the thread was certainly running, since it made an event, and it gets readings of
 * the thread's CPU time. Wall time that the CPU time does not cover is charged to the calls that
 * slept, if any did, and otherwise to the longest stretches without an event.
 *
 * Calls come in order of time, and so do the changes that it reports.
 */
#ifndef LP_SCHED_LEDGER_H
#define LP_SCHED_LEDGER_H

#include <stdbool.h>
#include <stddef.h>

#include "src/base/alloc.h"
#include "src/model/event.h"
#include "src/sched/sleeps.h"
#include "src/wire/records.h"

#define LP_LEDGER_GAPS 16
#define LP_LEDGER_NOISE 20000 /* nanoseconds too few to charge; they are carried on */

struct lp_gap {
    uint64_t begin, end;
};

struct lp_ledger {
    void (*change)(struct lp_ledger *ledger, uint64_t time, enum lp_cpu cpu);
    uint64_t staleness; /* how far a running thread's figure in /proc may lag: one kernel tick */
    uint64_t floor;     /* nothing before this may change; the owner may raise it */
    uint64_t active;    /* the last event */
    uint64_t checked;   /* the last reading */
    int64_t cpu_ns;     /* the CPU time that the changes so far imply, at `checked` */
    uint64_t delay_ns, slices, sleeps, preemptions; /* the kernel's counts, as far as explained */
    uint64_t figure, figure_at; /* the CPU time that the last reading gave, and when it began */
    uint64_t doubt;   /* the most time that can have been lost by `checked`, and is not charged */
    uint64_t credit;  /* CPU time that an audit found, and no switch has been moved for yet */
    bool knows_delay; /* `delay_ns` was read since the thread last slept */
    bool asleep, audited;
    struct lp_gap gaps[LP_LEDGER_GAPS]; /* the longest that may yet be charged */
    size_t gap_count;
    LP_ARRAY(struct lp_slow_call) calls; /* that await a verdict */
    struct lp_sleep_habits habits;
    size_t judged, told; /* of those, while changes are reported; else 0 */
};

/* A reading of /proc/PID/task/TID/schedstat, and of the thread's state. */
struct lp_reading {
    uint64_t time;
    uint64_t cpu_ns, delay_ns, slices;
    bool asleep;
    bool in_call;                 /* asleep in a call whose start was the last activity */
    bool is_own;                  /* the thread made it, and so is in no call */
    uint64_t sleeps, preemptions; /* from its status, for lp_ledger_judge alone */
    uint64_t took;                /* how long before `time` the reading began */
};

/* The thread is running at `time`, and has used `cpu_ns`. Set the first two members first. */
void lp_ledger_start(struct lp_ledger *ledger, uint64_t time, uint64_t cpu_ns);

void lp_ledger_note_gap(struct lp_ledger *ledger, uint64_t time);

/* The thread made an event. */
static inline void lp_ledger_activity(struct lp_ledger *ledger, uint64_t time) {
    if (time <= ledger->active) return;
    if (time - ledger->active > LP_LEDGER_NOISE || ledger->asleep) lp_ledger_note_gap(ledger, time);
    ledger->active = time;
}

/* A call may have slept. Until it is judged, the ledger takes no reading. */
void lp_ledger_call(struct lp_ledger *ledger, struct lp_slow_call call);

/* Judges the calls that had ended when a reading began. `next_call` is the start of one that may
 * have been going on then, or 0. */
void lp_ledger_judge(struct lp_ledger *ledger, struct lp_reading reading, uint64_t next_call);

/* Judges all calls, with no reading. */
void lp_ledger_guess(struct lp_ledger *ledger);

/* The running thread read its own exact usage. */
void lp_ledger_usage(struct lp_ledger *ledger, uint64_t time, struct lp_usage usage);

void lp_ledger_reading(struct lp_ledger *ledger, struct lp_reading reading);

/* Where the kernel does report switches, these two are the only calls. They find what switches do
 * not show: time that a hypervisor took, and the cost of the switches themselves, which makes a
 * thread arrive on its CPU a little before the kernel reports it. The first returns that earlier
 * time. */
uint64_t lp_ledger_switch(struct lp_ledger *ledger, uint64_t time, bool runs);

/* All switches up to `time` are known, and `cpu_ns` was read `late` after it. */
void lp_ledger_audit(struct lp_ledger *ledger, uint64_t time, uint64_t cpu_ns, uint64_t late);

#endif
