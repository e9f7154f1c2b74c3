/* stalls.h: finds the holds that are too long, and measures each loop.
 *
 * It follows each thread into a journal (journal.h), which shows where the thread's idle waits are
 * (places.h), and so where its holds begin and end (holds.h).
 */
#ifndef LP_REPORT_STALLS_H
#define LP_REPORT_STALLS_H

#include "src/report/holds.h"

#define LP_DEFAULT_STALL UINT64_C(20000000)

/* The stall is one case, and is lent for the call. Its length is its tally's `max_ns`. */
struct lp_stall_listener {
    /* Once for each stall, when it is over and has been judged. */
    void (*found)(struct lp_stall_listener *, const struct lp_finding *stall);
    /* At each look, for each stall that is not over. May be NULL. */
    void (*goes_on)(struct lp_stall_listener *, const struct lp_finding *stall);
    /* For each turn of a loop that runs Lua. May be NULL. */
    void (*turn)(struct lp_stall_listener *, uint64_t length);
    int32_t pid; /* is set to the stall's process before each of the first two */
};

/* A thread that ran Lua, and had a loop or tasks. */
struct lp_loop {
    int32_t pid, tid;
    struct lp_loop_figures figures;
};

/* One stall, where a finding is all those of one kind at one place. */
struct lp_stall_case {
    int32_t pid, tid;
    enum lp_finding_kind kind;
    uint32_t stack;
    uint64_t begin, end;
    bool estimated;
};

struct lp_stalls {
    struct lp_observer observer;
    struct lp_hold_rules rules;
    struct lp_sites sites;
    bool may_lower; /* the threshold, to that with which stalls were saved */
    struct lp_findings *findings;
    struct lp_stall_listener *listener;         /* NULL in a replay */
    LP_ARRAY(struct lp_stall_thread *) threads; /* by handle */
    LP_ARRAY(struct lp_last_stall) last_stalls; /* what they are depends on how the run ended */
    uint64_t cut_off;      /* the time plus 1, while the end of a thread that was is being judged */
    uint64_t left_waiting; /* when a process last ended with a suspended coroutine, plus 1 */
    int32_t left_waiting_pid;
    uint32_t handed_on; /* the site at which the slice that ended last had read, or 0 */
    LP_ARRAY(struct lp_stall_case) cases; /* each thread's in order of time */
    LP_ARRAY(struct lp_loop) loops;       /* at the finish, the longest turn first */
};

/* A `threshold` of 0 stands for the default. */
void lp_stalls_init(struct lp_stalls *stalls, struct lp_model *model, struct lp_lens *lens,
                    struct lp_findings *findings, uint64_t threshold);

/* In place of lp_stalls_init, on a model that is still being fed. Memory stays bounded. */
void lp_stalls_listen(struct lp_stalls *stalls, struct lp_model *model, struct lp_lens *lens,
                      struct lp_stall_listener *listener, uint64_t threshold);

/* Tells the listener of the stalls up to `now`. To be called a few times a second. */
void lp_stalls_look(struct lp_stalls *stalls, uint64_t now);

/* How many living threads have shown a loop or tasks, without which they can have no stall. */
size_t lp_stalls_judged_threads(const struct lp_stalls *stalls);

/* After the finish. Each gives NULL if there is none. */
const struct lp_start_up *lp_longest_start_up(const struct lp_stalls *stalls);
const struct lp_loop *lp_paced_loop(const struct lp_stalls *stalls); /* that has most frames */

/* Whether any thread had a loop or tasks, without which there are no stalls to find. */
bool lp_stalls_were_judged(const struct lp_stalls *stalls);

bool lp_stalls_have_loop(const struct lp_stalls *stalls);

void lp_stalls_free(struct lp_stalls *stalls);

#endif
