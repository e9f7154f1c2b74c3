/* real.h: finds the functions that our wrappers stand in front of. */
#ifndef LP_PRELOAD_LOADER_REAL_H
#define LP_PRELOAD_LOADER_REAL_H

#include "preload/core/guest.h"

/* The definition that follows ours in the lookup order. Ends the process, as the loader would,
 * if there is none. */
lp_function *lp_real_find(const char *name);

static inline lp_function *lp_real(lp_function *_Atomic *cache, const char *name) {
    lp_function *real = atomic_load_explicit(cache, memory_order_relaxed);
    if (LP_LIKELY(real)) return real;
    real = lp_real_find(name);
    atomic_store_explicit(cache, real, memory_order_relaxed);
    return real;
}

/* The function that our wrapper `name` stands in front of. */
#define LP_REAL(name) LP_REAL_AS(name, #name)

#define LP_REAL_AS(like, name)                                                                     \
    (__extension__({                                                                               \
        static lp_function *_Atomic cache;                                                         \
        (__typeof__(&(like)))lp_real(&cache, name);                                                \
    }))

#endif
