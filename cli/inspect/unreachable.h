/* unreachable.h: the coroutines that nothing refers to. They can never run again, and exist only
 * until Lua collects them. */
#ifndef LP_INSPECT_UNREACHABLE_H
#define LP_INSPECT_UNREACHABLE_H

#include "cli/inspect/groups.h"

/* Moves them from `groups`, which were made of the inspection, into `apart`. Returns false if it
 * could not tell for some Lua state, whose coroutines then all stay. */
bool lp_groups_set_apart(struct lp_groups *groups, struct lp_groups *apart,
                         struct lp_inspection *inspection);

#endif
