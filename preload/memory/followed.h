/* followed.h: the sampled blocks that have not been freed. Any thread may add or remove one.
 *
 * Every freeing must ask whether its block is here. A filter answers for nearly all of them with
 * one load: it counts the blocks by some bits of their addresses.
 */
#ifndef LP_PRELOAD_MEMORY_FOLLOWED_H
#define LP_PRELOAD_MEMORY_FOLLOWED_H

#include "preload/core/guest.h"

#define LP_FILTER_SHIFT 4
#define LP_FILTER_SIZE (UINT32_C(1) << 17)

extern LP_HIDDEN _Atomic uint8_t lp_followed_filter[LP_FILTER_SIZE];

/* Within a write. Returns false if there is no room. */
bool lp_followed_add(uint64_t block);

/* Returns whether it was here. */
bool lp_followed_remove(uint64_t block);

/* For a new recording, since freeings went unseen meanwhile. */
void lp_followed_clear(void);

#endif
