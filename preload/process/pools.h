/* pools.h: finds and maps the launcher's pool, and begins a session with it. */
#ifndef LP_PRELOAD_PROCESS_POOLS_H
#define LP_PRELOAD_PROCESS_POOLS_H

#include "preload/core/guest.h"

/* Maps a pool that the environment names. Constructor only. */
bool lp_pools_open(void);

/* Whether a program that is started from here, with this value of LP_POOLS_VARIABLE, can map our
 * pool. Only while recording. Unless it `may_call` the kernel, it only looks for the pool's name.
 */
bool lp_pools_can_be_joined(const char *pools, bool may_call);

/* Maps an attachment's pool. Other threads may be running, and may still write to the last one. */
bool lp_pools_open_file(int fd, uint32_t count);

#endif
