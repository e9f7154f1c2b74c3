/* failures.h: records where a coroutine failed, and with what value. */
#ifndef LP_PRELOAD_LUA_FAILURES_H
#define LP_PRELOAD_LUA_FAILURES_H

#include "preload/lua/runtime.h"

/* On a ready thread, outside a write, as soon as the call that ran the state has returned `status`.
 * Preserves errno. */
void lp_record_failure(uint64_t stamp, uint64_t tagged_state, int status);

/* Returns the message of a host's own error object, or NULL if that is none. */
typedef const char *lp_error_reader(uint64_t pointer);

/* The same after a protected call in LuaJIT, which leaves only the value. `stack` is the place of
 * the last error that was seen being raised. */
void lp_record_caught_failure(uint64_t tagged_state, int status, unsigned stack,
                              lp_error_reader *message_at);

void lp_failures_forget_thread(void);

#endif
