/* wait.h: brackets a call that may block.
 *
 * A slow call is recorded when it returns; until then the launcher sees it in the slot. A quick one
 * only touches the slot, unless it is of a kind in which loops look for work. Once the thread, the
 * stack and the descriptor are known, neither makes a system call. Nothing is held between the two
 * functions, so the call need not return. Both preserve errno, and neither trusts a pointer in
 * `subject`.
 */
#ifndef LP_PRELOAD_WAITS_WAIT_H
#define LP_PRELOAD_WAITS_WAIT_H

#include "preload/core/guest.h"
#include "src/wire/calls.h"

/* Returns the stamp to pass to lp_wait_end. */
uint64_t lp_wait_begin(enum lp_call call, uint64_t subject);
void lp_wait_end(enum lp_call call, uint64_t subject, uint64_t begin_stamp);

#endif
