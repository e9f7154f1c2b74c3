/* pauses.h: times Lua's garbage collector, and tells when it has ended a cycle.
 *
 * A long pause is recorded by itself. Brief steps, of which there may be a million in a second, are
 * added up. An error in a finalizer may leave a handler by longjmp, and that pause is then not
 * told.
 */
#ifndef LP_PRELOAD_MEMORY_PAUSES_H
#define LP_PRELOAD_MEMORY_PAUSES_H

#include "preload/lua/runtime.h"

/* The handlers of the collector's step and of lua_gc. Their context is the runtime. */
lp_function lp_step_entry;
lp_lua_call lp_on_gc;

/* Clears the thread-local data. See lp_thread_on_join. */
void lp_pauses_forget_thread(void);

#endif
