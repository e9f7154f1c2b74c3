/* errors.h: sees a protected call fail, so that the zones begun within it can be closed. */
#ifndef LP_PRELOAD_LUA_ERRORS_H
#define LP_PRELOAD_LUA_ERRORS_H

#include "preload/lua/runtime.h"

/* Set once some object uses luaprof.h. Until then there are no zones, and nothing to watch for. */
extern LP_HIDDEN _Atomic bool lp_errors_are_watched;

/* The address of the failed coroutine that this thread is closing, or 0. */
extern LP_HIDDEN LP_THREAD_LOCAL uint64_t lp_failed_state;

/* Makes a protected call of Lua's, and tells the launcher if it fails. It may never return. */
long lp_errors_protected_call(enum lp_api hook, uint64_t tagged_state, long b, long c, long d,
                              long e, long f);

#endif
