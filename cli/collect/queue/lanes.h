/* lanes.h: all that the sources and the merge share.
 *
 * Work has two stages. Intake reads the pools, the kernel and the program's memory as things
 * happen, and fills a lane for each thread. The merge follows LP_LAG behind, and turns the lanes
 * into one stream of events. So it sees an earlier world than intake does.
 */
#ifndef LP_COLLECT_QUEUE_LANES_H
#define LP_COLLECT_QUEUE_LANES_H

#include <sys/types.h>

#include "cli/collect/queue/labels.h"
#include "cli/collect/queue/queue.h"
#include "cli/collect/queue/targets.h"
#include "src/wire/stamp.h"

#define LP_TICK LP_MS
#define LP_LAG (60 * LP_MS)

/* A process, from a fork or an exec to the next exec or its end. */
struct lp_image {
    uint64_t token, parent_token;
    pid_t pid;
    unsigned references;            /* from threads, in either stage; intake frees it at 0 */
    struct lp_merged_image *merged; /* the merge's own */
};

/* Each source's items come in order of time, so each has a queue. */
enum {
    LP_QUEUE_THREAD,
    LP_QUEUE_KERNEL,
    LP_QUEUE_OBSERVED,
    LP_QUEUE_FOUND,
    LP_QUEUE_PAUSES,
    LP_QUEUE_CAPTURED,
    LP_QUEUES
};

struct lp_lane {
    struct lp_queue queues[LP_QUEUES];
    pid_t pid, tid;
    struct lp_merged_thread *merged; /* the merge's own */
    bool is_over;                    /* its end has been merged, so intake may free it */
};

struct lp_lanes {
    LP_ARRAY(struct lp_lane *) all;
    struct lp_names *names; /* where both stages keep stacks */
    struct lp_targets targets;
    struct lp_labels labels;
    struct lp_sink *facts; /* takes the events that belong to no thread, at any time */
    uint64_t lost;         /* events, not yet recorded */
    uint64_t merged;       /* all up to this time is recorded, so no item may be earlier */
};

static inline void lp_tell_fact(const struct lp_lanes *lanes, struct lp_event event) {
    lanes->facts->put(lanes->facts, &event);
}

#endif
