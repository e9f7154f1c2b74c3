/* hooks.h: the handlers that stand in for Lua's own functions.
 *
 * Both routes, a patch and our exports, call the same handler with a tagged state, and it calls
 * the function past the patch. That call may never return, or return on another thread or in a
 * forked child, so a handler holds nothing across it.
 */
#ifndef LP_PRELOAD_LUA_HOOKS_H
#define LP_PRELOAD_LUA_HOOKS_H

#include "preload/lua/runtime.h"

#define LP_DECLARE_HOOK(name, handler) lp_lua_call lp_hook_##name;
LP_LUA_HOOKS(LP_DECLARE_HOOK)

/* In place of the first of those, where the API has `resumes_by_helper`. */
lp_lua_call lp_hook_resume_helper;

/* Whether this thread is in lua_close. */
extern LP_HIDDEN LP_THREAD_LOCAL bool lp_is_closing_state;

/* For an attachment, which has not counted the coroutines that began before it. */
void lp_hooks_assume_unfinished(void);

/* Clears the thread-local data of this folder. See lp_thread_on_join. */
void lp_hooks_forget_thread(void);

/* In a forked child, which goes on in whatever coroutine forked it. */
void lp_hooks_after_fork(void);

/* In the thread that calls exit, which Lua may do with its state still open. */
void lp_hooks_at_exit(void);

#endif
