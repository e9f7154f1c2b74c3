/* count_stacks.h: the stack that a counted instruction belongs to.
 *
 * It has no lines, and holds each caller once, where that was first called. So recursion makes few
 * stacks, and yet each function's count is exact, with and without its callees. All of these
 * preserve errno.
 */
#ifndef LP_PRELOAD_LUA_COUNT_STACKS_H
#define LP_PRELOAD_LUA_COUNT_STACKS_H

#include "preload/core/guest.h"

/* The stack's place, or 0 if it is unreadable. From the hook, within a write. */
unsigned lp_counted_stack(uint64_t tagged_state, const _Atomic uint64_t *counters);

/* The place whose counter has the calls of that stack's innermost function, or 0. Within the same
 * write. */
unsigned lp_counted_calls(unsigned stack, const _Atomic uint64_t *counters);

/* The address of a state's global state, or 0 if its layout is not understood. Outside a write. */
uint64_t lp_counted_global(uint64_t tagged_state);

#endif
