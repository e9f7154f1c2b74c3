/* switches.h: notices a host that switches C stacks under Lua where no hook sees it.
 *
 * The thread's state may then be that of a parked fiber, or one that Lua has since freed. So once a
 * thread has been seen on a stack that is not its own, its state is only probed, and counts only if
 * it was entered on the present stack. All of this is for ready threads, and preserves errno.
 */
#ifndef LP_PRELOAD_LUA_SWITCHES_H
#define LP_PRELOAD_LUA_SWITCHES_H

#include "preload/core/home.h"
#include "preload/lua/runtime.h"

/* Set if the host's own switch is hooked. The thread's state is then always right: see fibers.h. */
extern LP_HIDDEN _Atomic bool lp_switches_are_hooked;

LP_INLINE bool lp_may_have_switched(void) {
    return LP_UNLIKELY(lp_self.fibers != LP_NO_FIBERS || !lp_is_at_home());
}

/* Whether a tagged state is the one that runs, where lp_may_have_switched. Within a write. */
bool lp_is_running_here(uint64_t tagged_state);

/* The same test of the thread's state, only for what it notices. Outside a write. */
void lp_switches_check(void);

/* The same for the collector, which is a sign that the state that it runs for is the running one.
 */
void lp_switches_see_running(uint64_t tagged_state);

#endif
