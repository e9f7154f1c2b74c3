/* stalls.h: finds the coroutines and callbacks that hold their thread too long, by blocking in a
 * call or by computing. */
#ifndef LP_REPORT_STALLS_H
#define LP_REPORT_STALLS_H

#include "src/report/findings.h"
#include "src/report/loops.h"

#define LP_DEFAULT_STALL UINT64_C(20000000)

/* The stall is one case, and is lent for the call. Its length is its tally's `max_ns`. */
struct lp_stall_listener {
    /* Once for each stall, when it is over and is known not to be a loop's own wait. */
    void (*found)(struct lp_stall_listener *, const struct lp_finding *stall);
    /* At each look, for each stall that is not over. May be NULL. */
    void (*goes_on)(struct lp_stall_listener *, const struct lp_finding *stall);
};

struct lp_stalls {
    struct lp_observer observer;
    struct lp_findings *findings;
    struct lp_lens *lens;
    uint64_t threshold;
    bool may_lower; /* the threshold, to that with which stalls were saved */
    struct lp_loops loops;
    struct lp_findings found;                 /* less those at places that prove to be a loop's */
    LP_ARRAY(struct lp_stall_thread) threads; /* by handle */
    LP_ARRAY(struct lp_stall_slice) slices;   /* by coroutine handle */
    LP_ARRAY(struct lp_suspect) suspects;     /* hogs that nobody is yet known to have waited for */
    uint64_t latest_suspect;                  /* when it began */
    uint64_t left_waiting; /* when a process last ended with a suspended coroutine */
    int32_t left_waiting_pid;
    struct lp_stall_listener *listener; /* NULL in a replay */
};

/* A `threshold` of 0 stands for the default. */
void lp_stalls_init(struct lp_stalls *stalls, struct lp_model *model, struct lp_lens *lens,
                    struct lp_findings *findings, uint64_t threshold);

/* In place of lp_stalls_init, on a model that is still being fed. Memory stays bounded. */
void lp_stalls_listen(struct lp_stalls *stalls, struct lp_model *model, struct lp_lens *lens,
                      struct lp_stall_listener *listener, uint64_t threshold);

/* Tells the listener what only the lack of events up to `now` shows: a hang, or a stall after
 * which the loop went idle. To be called a few times a second. */
void lp_stalls_look(struct lp_stalls *stalls, uint64_t now);

void lp_stalls_free(struct lp_stalls *stalls);

#endif
