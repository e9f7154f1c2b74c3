#include "cli/inspect/demands.h"

#include "cli/io/message.h"
#include "cli/io/progress.h"

void lp_demand_states(const struct lp_inspection *inspection, const struct lp_task_status *status) {
    struct lp_task_status after;
    if (!lp_task_status(inspection->pid, inspection->reader, &after) ||
        after.stack_start != status->stack_start) {
        lp_progress_show(NULL);
        lp_fail("process %d ended, or started another program, while it was being read",
                inspection->pid);
    }
    if (!inspection->runtimes.count)
        lp_fail("no Lua was found in process %d (%s); if one of its children runs the Lua, name "
                "that one",
                inspection->pid, status->name);
    if (!inspection->mains.count)
        lp_fail("process %d (%s) has %s, but no state of it was found: it has none open, or its "
                "structures differ too much from the stock ones",
                inspection->pid, status->name, inspection->runtimes.items[0].version);
}
