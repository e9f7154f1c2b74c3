/* name_key.h: the key under which a thread's cache holds the name of a zone or a counter. It is
 * made from the bytes, since one buffer may hold another name each time. */
#ifndef LP_PRELOAD_CORE_NAME_KEY_H
#define LP_PRELOAD_CORE_NAME_KEY_H

#include "preload/core/guest.h"
#include "src/lua/memory.h"
#include "src/wire/records.h"

#define LP_SHORT_NAME 16 /* bytes */

/* Mixes two words into one, by the halves of their product. Neither constant is valid UTF-8, so no
 * name can make a factor 0. */
LP_INLINE uint64_t lp_fold(uint64_t first, uint64_t second) {
    __extension__ unsigned __int128 product = first ^ UINT64_C(0x9e3779b97f4a7c15);
    product *= second ^ UINT64_C(0xc2b2ae3d27d4eb4f);
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* Two words, which may overlap, cover a short name. */
LP_INLINE uint64_t lp_short_name_key(uint64_t at, size_t length) {
    uint64_t first = 0, last = 0;
    if (LP_LIKELY(length >= 8)) {
        first = lp_peek(NULL, at, 8);
        last = lp_peek(NULL, at + length - 8, 8);
    } else if (length >= 4) {
        first = lp_peek(NULL, at, 4);
        last = lp_peek(NULL, at + length - 4, 4);
    } else if (length) {
        first = lp_peek(NULL, at, 1) << 8 | lp_peek(NULL, at + length / 2, 1);
        last = lp_peek(NULL, at + length - 1, 1);
    }
    return lp_fold(first, last) + length + 1;
}

LP_INLINE uint64_t lp_name_key(const char *text, size_t length) {
    uint64_t at = (uint64_t)text, last = at + length - LP_SHORT_NAME, key = length;
    if (length <= LP_SHORT_NAME) return lp_short_name_key(at, length);
    for (; at < last; at += LP_SHORT_NAME)
        key = lp_fold(key, 0) ^ lp_fold(lp_peek(NULL, at, 8), lp_peek(NULL, at + 8, 8));
    return lp_fold(key, 0) + lp_short_name_key(last, LP_SHORT_NAME);
}

/* The first of the key's two places. Names use only half of the cache, so that a mask can choose
 * the place. */
LP_INLINE size_t lp_name_place(uint64_t key) {
    _Static_assert(2 + 0x7ff < LP_CACHE_PLACES, "both places are in the cache");
    return 2 + (key & 0x7fe);
}

#endif
