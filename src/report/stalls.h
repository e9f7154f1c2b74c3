/* stalls.h: finds the coroutines and callbacks that hold their thread too long, by blocking in a
 * call or by computing. */
#ifndef LP_REPORT_STALLS_H
#define LP_REPORT_STALLS_H

#include "src/report/findings.h"
#include "src/report/loops.h"

struct lp_stalls {
    struct lp_observer observer;
    struct lp_findings *findings;
    struct lp_lens *lens;
    uint64_t threshold;
    struct lp_loops loops;
    struct lp_findings found;                 /* less those at places that prove to be a loop's */
    LP_ARRAY(struct lp_stall_thread) threads; /* by handle */
    LP_ARRAY(struct lp_stall_slice) slices;   /* by coroutine handle */
    LP_ARRAY(struct lp_suspect) suspects;     /* hogs that nobody is yet known to have waited for */
    uint64_t latest_suspect;                  /* when it began */
    uint64_t left_waiting; /* when a process last ended with a suspended coroutine */
    int32_t left_waiting_pid;
};

void lp_stalls_init(struct lp_stalls *stalls, struct lp_model *model, struct lp_lens *lens,
                    struct lp_findings *findings, uint64_t threshold);
void lp_stalls_free(struct lp_stalls *stalls);

#endif
