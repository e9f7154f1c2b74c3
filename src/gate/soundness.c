#include "src/gate/soundness.h"

#include <string.h>
#include <sys/wait.h>

#include "src/base/text.h"

char *lp_workload_failure(int wait_status) {
    if (WIFSIGNALED(wait_status))
        return lp_format("The workload failed: it was ended by signal %d (%s).",
                         WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
    if (!WEXITSTATUS(wait_status)) return NULL;
    return lp_format("The workload failed: it ended with status %d.", WEXITSTATUS(wait_status));
}

static char *unseen_lua(const struct lp_run *run) {
    if (!run->runtimes.count && run->blind_spot)
        return lp_format("No Lua was found in the workload. %s", run->blind_spot);
    if (!run->runtimes.count)
        return lp_copy("No Lua was found in the workload; 'luaprof doctor PROGRAM' tells why.");
    LP_EACH (runtime, run->runtimes)
        if (runtime->route == LP_ROUTE_NONE)
            return lp_format("%s in process %d could not be hooked, so its coroutines were not "
                             "seen; 'luaprof doctor PROGRAM' tells why.",
                             runtime->version, runtime->pid);
    return run->blind_spot ? lp_format("Some Lua was not recorded: %s", run->blind_spot) : NULL;
}

char *lp_unsound(const struct lp_run *run) {
    char *failure = run->has_status ? lp_workload_failure(run->wait_status) : NULL;
    if (failure) return failure;
    if (!run->complete)
        return lp_copy("The recording is cut off, so a part of the run is missing.");
    if (run->lost)
        return lp_format(
            "%s events were lost, so the figures are too low. Leave luaprof a free CPU.",
            lp_show_count(run->lost).text);
    return unseen_lua(run);
}

char *lp_uncounted(const struct lp_run *run) {
    if (!run->counts_instructions)
        return lp_copy("Instructions were not counted; record with --count-instructions.");
    return run->miscount ? lp_format("The count of instructions is wrong: %s.", run->miscount)
                         : NULL;
}
