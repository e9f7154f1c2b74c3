/* parts.h: the parts of a collector, for the files that put them to work. */
#ifndef LP_COLLECT_PARTS_H
#define LP_COLLECT_PARTS_H

#include "cli/collect/dozing.h"
#include "cli/collect/kernel/polling.h"
#include "cli/collect/merge/merge.h"
#include "cli/collect/peek/jit.h"
#include "cli/collect/peek/sampler.h"
#include "cli/collect/shared/shared.h"
#include "src/base/map.h"

struct lp_collector {
    struct lp_track_watcher watcher;
    struct lp_intake intake;
    struct lp_unreached unreached;
    struct lp_shared shared;
    struct lp_perf *perf; /* NULL without perf events */
    struct lp_task_scan scan;
    struct lp_peek peek;
    struct lp_sampler sampler;
    struct lp_jit_watch jit;
    struct {
        struct lp_map looks; /* so far, by the id of a process and the start of its program */
        uint64_t next_round;
    } unhooked;
    struct lp_dozing dozing;
    struct lp_merge *merge;
    char pools_variable[128];
    uint64_t next_intake, next_survey, next_visits, flushed;
    uint64_t next_merge; /* 0 while the merge is behind */
    bool is_crowded;     /* so many items are queued that intake waits */
};

/* With its parts joined up, and no clock yet. */
struct lp_collector *lp_collector_alloc(void);

void lp_collector_use_perf(struct lp_collector *collector, struct lp_perf *perf);

/* Says which monotonic time is the recording's 0. Before any tick. */
void lp_collector_set_origin(struct lp_collector *collector, uint64_t monotonic);

void lp_collector_free(struct lp_collector *collector);

#endif
