#include "cli/inspect/demands.h"

#include "cli/io/message.h"
#include "cli/io/progress.h"

char *lp_lack_of_states(const struct lp_inspection *inspection,
                        const struct lp_task_status *status) {
    struct lp_task_status after;
    if (!lp_task_status(inspection->pid, inspection->reader, &after) ||
        after.stack_start != status->stack_start)
        return lp_format("process %d ended, or started another program, while it was being read",
                         inspection->pid);
    if (!inspection->runtimes.count)
        return lp_format("no Lua was found in process %d (%s)", inspection->pid, status->name);
    if (inspection->mains.count) return NULL;
    return lp_format("process %d (%s) has %s, but no state of it was found: it has none open, or "
                     "its structures differ too much from the stock ones",
                     inspection->pid, status->name, inspection->runtimes.items[0].version);
}

void lp_demand_states(const struct lp_inspection *inspection, const struct lp_task_status *status) {
    char *lack = lp_lack_of_states(inspection, status);
    if (!lack) return;
    lp_progress_show(NULL);
    lp_fail("%s%s", lack,
            inspection->runtimes.count ? ""
                                       : "; if one of its children runs the Lua, name that one");
}
