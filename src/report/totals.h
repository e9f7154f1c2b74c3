/* totals.h: adds up the time of threads, coroutines, suspensions and waits. */
#ifndef LP_REPORT_TOTALS_H
#define LP_REPORT_TOTALS_H

#include "src/model/model.h"

struct lp_tally {
    uint64_t count, total_ns, max_ns;
};

static inline void lp_tally_add(struct lp_tally *tally, uint64_t ns) {
    tally->count++;
    tally->total_ns += ns;
    tally->max_ns = LP_MAX(tally->max_ns, ns);
}

struct lp_thread_total {
    int32_t pid, tid;
    char name[32];
    uint64_t ordinal, begin, end;
    uint64_t state_ns[LP_STATE_COUNT];
};

/* All coroutines with one body function. */
struct lp_group_total {
    uint32_t body;
    uint32_t shown_as; /* the one name that the program gave them all; else the body */
    uint64_t count, resumes, failed, unfinished, longest_slice_ns, lifetime_ns, instructions;
    uint64_t state_ns[LP_STATE_COUNT];
};

struct lp_suspension_total {
    uint32_t stack;
    struct lp_tally tally;
    uint64_t pending;   /* coroutines that were still there at the end */
    uint64_t oldest_ns; /* for how long the first of those had been */
};

struct lp_wait_total {
    uint32_t stack;
    char *call, *target; /* the target of the longest */
    enum lp_call_kind kind;
    struct lp_tally tally;
};

/* While it observes, `groups` is indexed by function and `suspensions` by stack. At the finish
 * each list is cut to the items in use, the largest first; threads are in order of birth. */
struct lp_totals {
    struct lp_observer observer;
    LP_ARRAY(struct lp_thread_total) threads, live_threads;
    LP_ARRAY(struct lp_group_total) groups;
    LP_ARRAY(struct lp_suspension_total) suspensions;
    LP_ARRAY(struct lp_wait_total) waits;
    struct lp_map wait_index;
    uint64_t last_suspension_ns; /* the length of the last that was told */
    uint64_t resumes, coroutines, failed;
    uint64_t lifetime_ns; /* of all coroutines, which no other sum exceeds; it stops at the top */
};

void lp_totals_init(struct lp_totals *totals, struct lp_model *model);
void lp_totals_free(struct lp_totals *totals);

/* The time of the states in which a thread sleeps. */
static inline uint64_t lp_asleep_ns(const uint64_t state_ns[LP_STATE_COUNT]) {
    return state_ns[LP_WAITING] + state_ns[LP_FUTEX] + state_ns[LP_IO] + state_ns[LP_BLOCKED];
}

#endif
