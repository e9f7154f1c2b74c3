/* demands.h: what a command that only reads a process needs of it. Each fails with the cause. */
#ifndef LP_INSPECT_DEMANDS_H
#define LP_INSPECT_DEMANDS_H

#include "cli/inspect/inspection.h"
#include "cli/process/procfs.h"

/* After the reading: the process is still the image that had `status` before, and has a state. */
void lp_demand_states(const struct lp_inspection *inspection, const struct lp_task_status *status);

/* The reason for which that would fail, for the caller to free; or NULL. */
char *lp_lack_of_states(const struct lp_inspection *inspection,
                        const struct lp_task_status *status);

#endif
