/* unreachable.h: the coroutines that nothing refers to. They can never run again, and exist only
 * until Lua collects them. */
#ifndef LP_INSPECT_UNREACHABLE_H
#define LP_INSPECT_UNREACHABLE_H

#include "cli/inspect/groups.h"

/* In nanoseconds; 0 if it is unknown. */
uint64_t lp_process_cpu_time(pid_t pid);

/* Moves them from `groups`, which were made of the inspection, into `apart`. `cpu` is the process's
 * CPU time from before the inspection's pages were copied. Returns false if it could not tell for
 * some Lua state, whose coroutines then all stay. */
bool lp_groups_set_apart(struct lp_groups *groups, struct lp_groups *apart,
                         struct lp_inspection *inspection, uint64_t cpu);

#endif
