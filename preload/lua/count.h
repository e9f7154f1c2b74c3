/* count.h: counts Lua's instructions, with a hook on each. The one place that sets a Lua hook.
 *
 * A hook of the program's own is never replaced, and debug.gethook does not show ours. Whatever
 * makes the count wrong is told to the launcher. All of these are for a ready thread outside a
 * write, while lp_session.counts is set.
 */
#ifndef LP_PRELOAD_LUA_COUNT_H
#define LP_PRELOAD_LUA_COUNT_H

#include "preload/core/guest.h"

/* Before and after a state runs. It must exist. */
void lp_count_enter(uint64_t tagged_state);
void lp_count_leave(uint64_t tagged_state);

/* The thread ends, perhaps inside Lua. */
void lp_count_exit(void);

/* Drops the calling thread's counters, at any time. See lp_thread_on_join. */
void lp_count_forget_thread(void);

#endif
