#include "preload/core/cache.h"

static LP_THREAD_LOCAL uint32_t evictions;

/* If both places are taken, the one to give up is chosen at random. */
unsigned lp_cache_vacancy_at(size_t first_place) {
    unsigned place = (unsigned)first_place;
    if (!lp_self.cache[place] || !lp_self.cache[place + 1]) return place + !!lp_self.cache[place];
    return place + (unsigned)(lp_mix(++evictions, (uint64_t)place << 32) >> 63);
}
