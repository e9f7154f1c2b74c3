#include "preload/core/bits.h"

uint32_t lp_claim_bit(_Atomic uint64_t *bits, uint32_t count) {
    for (uint32_t word = 0; word < count / 64; word++) {
        uint64_t taken = atomic_load_explicit(&bits[word], memory_order_relaxed);
        for (int tries = 0; ~taken && tries < 64; tries++) {
            uint64_t bit = ~taken & (taken + 1);
            taken = atomic_fetch_or(&bits[word], bit);
            if (!(taken & bit)) return word * 64 + (uint32_t)__builtin_ctzll(bit) + 1;
        }
    }
    return 0;
}
