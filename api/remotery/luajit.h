/* luajit.h: tells when a handler is a LuaJIT callback, and when that may be called.
 *
 * LuaJIT ends the process if a callback is called from under a compiled trace. It keeps a function
 * out of traces only once it has seen it call back, which for a rare callback is too late.
 */
#ifndef LP_RMT_LUAJIT_H
#define LP_RMT_LUAJIT_H

#include <stdbool.h>
#include <stdint.h>

typedef void lp_rmt_function(void);

/* A handler outlives its code when the program closes its Lua. This is a system call. */
bool lp_rmt_is_mapped(lp_rmt_function *function);

/* Where the function's interpreter takes callbacks; 0 for a function that is no callback. */
uintptr_t lp_rmt_luajit_entry(lp_rmt_function *function);

/* Whether a call that returns to `code` was made by the FFI of that interpreter. The routine for
 * that follows the one for callbacks. From anywhere else, a callback may run in a dead coroutine.
 */
static inline bool lp_rmt_luajit_interprets(uintptr_t entry, const void *code) {
    return (uintptr_t)code - entry < 1024;
}

/* Within such a call, has LuaJIT give up any trace that would come to include it. */
void lp_rmt_luajit_stay_interpreted(uintptr_t entry, lp_rmt_function *callback);

#endif
