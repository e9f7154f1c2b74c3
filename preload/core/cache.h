/* cache.h: what this thread has described to the launcher, such as stacks, functions and files.
 *
 * Each thing is looked up by a key, and described only when the key is new. Later records name it
 * by its place in the cache. Place 0 stands for none. Use the cache only within a write.
 */
#ifndef LP_PRELOAD_CORE_CACHE_H
#define LP_PRELOAD_CORE_CACHE_H

#include "preload/core/writer.h"

/* Mixed into a key, so that things of different kinds have different keys. */
enum lp_key_kind {
    LP_STACK_KEY = 1,
    LP_BODY_KEY,
    LP_FUNCTION_KEY,
    LP_SOURCE_KEY,
    LP_COUNT_KEY,
    LP_TARGET_KEY,
    LP_SITE_KEY,
    LP_CALLS_KEY
};

/* A key may be at either of two neighbouring places. */
static inline size_t lp_first_place(uint64_t key) {
    return 2 + 2 * ((key >> 32) * (LP_CACHE_PLACES / 2 - 1) >> 32);
}

LP_INLINE size_t lp_cache_find_at(size_t first_place, uint64_t key) {
    if (LP_UNLIKELY(!lp_self.cache)) return 0;
    if (LP_LIKELY(lp_self.cache[first_place] == key)) return first_place;
    return lp_self.cache[first_place + 1] == key ? first_place + 1 : 0;
}

static inline unsigned lp_cache_find(uint64_t key) {
    return (unsigned)lp_cache_find_at(lp_first_place(key), key);
}

/* Which of its two places a new key is to take. The thread must have a cache. */
unsigned lp_cache_vacancy_at(size_t first_place);

static inline unsigned lp_cache_vacancy(uint64_t key) {
    return lp_cache_vacancy_at(lp_first_place(key));
}

#endif
