/* vms.h: visits each Lua state now and then, even an idle one, for its size and the name that its
 * host has given it. */
#ifndef LP_COLLECT_PEEK_VMS_H
#define LP_COLLECT_PEEK_VMS_H

#include "cli/collect/peek/peek.h"

/* Returns when to call it again. */
uint64_t lp_visit_vms(struct lp_peek *peek);

#endif
