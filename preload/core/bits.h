/* bits.h: claims a bit of a bitmap that threads or processes share, without a lock. */
#ifndef LP_PRELOAD_CORE_BITS_H
#define LP_PRELOAD_CORE_BITS_H

#include "preload/core/guest.h"

/* Sets the first clear bit of `count`, and returns its number counting from 1, or 0. */
uint32_t lp_claim_bit(_Atomic uint64_t *bits, uint32_t count);

#endif
