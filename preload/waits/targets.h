/* targets.h: the file, pipe or peer of a wait, as a place in the thread's cache.
 *
 * A descriptor is named at first sight, because it may be closed before the launcher can look. The
 * name then holds until the descriptor is closed, replaced, bound or connected.
 */
#ifndef LP_PRELOAD_WAITS_TARGETS_H
#define LP_PRELOAD_WAITS_TARGETS_H

#include "preload/core/guest.h"
#include "src/wire/calls.h"

/* Within a write. A descriptor that is new is named only if the call `has_lasted`, or when it comes
 * again. Gives 0 for no name. The subject of a poll must be readable. */
unsigned lp_target_of(enum lp_call call, uint64_t subject, bool has_lasted);

/* Both before and after a call that does so to a descriptor. -1 stands for any. */
void lp_target_changes(int fd);

/* See lp_thread_on_join. */
void lp_target_forget_thread(void);

#endif
