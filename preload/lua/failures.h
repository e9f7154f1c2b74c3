/* failures.h: records where a coroutine failed, and with what value. */
#ifndef LP_PRELOAD_LUA_FAILURES_H
#define LP_PRELOAD_LUA_FAILURES_H

#include "preload/lua/runtime.h"

/* On a ready thread, outside a write, as soon as the call that ran the state has returned `status`.
 * Preserves errno. */
void lp_record_failure(uint64_t stamp, uint64_t tagged_state, int status);

void lp_failures_forget_thread(void);

#endif
