/* trends.h: keeps a chronicle of each process, and at its end finds growth, and a collector that
 * takes much of its CPU time. Start-up counts for neither. */
#ifndef LP_REPORT_TRENDS_H
#define LP_REPORT_TRENDS_H

#include "src/report/memory_use.h"
#include "src/report/stalls.h"

struct lp_trends {
    struct lp_observer observer;
    const struct lp_stalls *stalls; /* it has the lens and the findings */
    const struct lp_memory_use *use;
    LP_ARRAY(struct lp_trend_process *) processes; /* that are alive */
    LP_ARRAY(struct lp_trend_thread) threads;      /* by handle */
    LP_ARRAY(uint64_t) risen;                      /* by stack: when its live bytes last rose */
    struct lp_map process_index, allocator_index;  /* to a place plus 1 */
    struct lp_finding busy; /* the collectors of the processes that spend much on theirs */
    uint64_t busy_cpu_ns, other_cpu_ns; /* all that those processes spend, and the others */
    uint64_t busiest_ns;                /* the most that one of those collectors took */
    /* The results, after the finish: */
    struct lp_allocators allocators; /* after start-up, the most bytes first */
    uint64_t allocated;              /* by those */
    uint64_t uncollected;            /* bytes that rose steadily, and may be garbage or growth */
    bool may_grow;                   /* they are enough for a warning */
    bool has_judged;                 /* some process had collections enough to confirm growth */
};

/* Before lp_stalls_init, since the later observer of a model learns first of a thread's end. */
void lp_trends_init(struct lp_trends *trends, struct lp_model *model,
                    const struct lp_stalls *stalls, const struct lp_memory_use *use);

void lp_trends_free(struct lp_trends *trends);

#endif
