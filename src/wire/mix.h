/* mix.h: the hash step, and forced inlining, for the target and the launcher alike. */
#ifndef LP_WIRE_MIX_H
#define LP_WIRE_MIX_H

#include <stdint.h>

#define LP_INLINE static inline __attribute__((always_inline))

static inline uint64_t lp_mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

#endif
