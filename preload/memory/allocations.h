/* allocations.h: samples the calls of Lua's allocators, and tells when a sampled block changes.
 *
 * Each thread counts down the bytes to its next sample. Code in front of the allocator does that,
 * and asks the filter of followed.h, so that only the calls of interest come here
 * (src/arch/code.h).
 */
#ifndef LP_PRELOAD_MEMORY_ALLOCATIONS_H
#define LP_PRELOAD_MEMORY_ALLOCATIONS_H

#include "preload/core/guest.h"
#include "src/arch/code.h"

typedef uint64_t lp_lua_alloc(uint64_t data, uint64_t block, uint64_t old_size, uint64_t size);

/* What the handler gets as its context. */
struct lp_sampled_allocator {
    uint64_t address;
    lp_lua_alloc *real; /* past the patch */
    /* Whether samples at that address are taken too. */
    bool (*is_sampled)(uint64_t address);
};

lp_function lp_allocator_entry;

struct lp_code_gate lp_allocations_gate(void);

/* What this thread frees in that pause of the collector counts as the closing of a state. */
void lp_allocations_close_in(uint64_t pause_stamp);

#endif
