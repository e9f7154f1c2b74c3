/* origin.h: the Lua stack that is calling the allocator or the collector, to the line. */
#ifndef LP_PRELOAD_MEMORY_ORIGIN_H
#define LP_PRELOAD_MEMORY_ORIGIN_H

#include "preload/memory/caller.h"

struct lp_origin_stack {
    uint64_t global; /* tagged; 0 if unknown. Its state may have been freed, so do not read it. */
    uint64_t allocator; /* of that, or 0 */
    unsigned place;     /* 0 if there is no stack */
    bool is_outside_lua;
};

/* Within a write, and before the allocator has changed anything. `caller` is NULL if Lua is sure
 * to have saved its pc. Preserves errno. */
struct lp_origin_stack lp_origin_of(const struct lp_hooked_call *caller);

#endif
