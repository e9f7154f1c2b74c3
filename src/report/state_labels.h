/* state_labels.h: what people read for each state. Files have the names of src/model/state.h. */
#ifndef LP_REPORT_STATE_LABELS_H
#define LP_REPORT_STATE_LABELS_H

#include "src/model/state.h"

static inline const char *lp_state_label(enum lp_state state) {
    static const char *const labels[LP_STATE_COUNT] = {
        [LP_ON_CPU] = "running",           [LP_WAITING] = "waiting",
        [LP_FUTEX] = "on a lock",          [LP_IO] = "in I/O",
        [LP_BLOCKED] = "other wait",       [LP_DEAD] = "ended",
        [LP_RUNNABLE] = "preempted",       [LP_SUSPENDED] = "suspended",
        [LP_RESUMING] = "running another", [LP_FAILED] = "failed",
        [LP_UNKNOWN] = "unknown"};
    return labels[state];
}

#endif
