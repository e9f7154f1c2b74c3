/* wrappers.c: the wrappers that calls.def generates.
 *
 * Each has a C name of its own, because the C library's headers rename and redefine many of
 * these calls, and a wrapper has no use for the types that its pointers lead to.
 */
#include <errno.h>
#include <sys/types.h>

#include "preload/core/libc.h"
#include "preload/loader/real.h"
#include "preload/waits/wait.h"

#define WRAPPER(result, name, parameters)                                                          \
    LP_EXPORT result wrap_##name parameters __asm__(#name);                                        \
    result wrap_##name parameters

#define LP_CALL(result, name, shown, kind, subject, value, parameters, arguments)                  \
    WRAPPER(result, name, parameters) {                                                            \
        uint64_t about = (uint64_t)(value), begin = lp_wait_begin(LP_CALL_##name, about);          \
        result returned = LP_REAL_AS(wrap_##name, #name) arguments;                                \
        if (LP_SUBJECT_##subject == LP_SUBJECT_POLL && (int)(long)returned == -1 &&                \
            errno != EINTR)                                                                        \
            about = 0;                                                                             \
        lp_wait_end(LP_CALL_##name, about, begin);                                                 \
        return returned;                                                                           \
    }

static inline bool may_try(enum lp_call call, const void *lock) {
    return call != LP_CALL_pthread_mutex_lock || lp_mutex_may_be_tried(lock);
}

/* Any answer of the try but EBUSY is the one that the lock itself would give. */
#define LP_LOCK(name, try, shown, holder, parameters, arguments)                                   \
    WRAPPER(int, name, parameters) {                                                               \
        int error =                                                                                \
            may_try(LP_CALL_##name, lock) ? LP_REAL_AS(wrap_##name, #try) arguments : EBUSY;       \
        if (LP_LIKELY(error != EBUSY)) return error;                                               \
        uint64_t about = (holder), begin = lp_wait_begin(LP_CALL_##name, about);                   \
        error = LP_REAL_AS(wrap_##name, #name) arguments;                                          \
        lp_wait_end(LP_CALL_##name, about, begin);                                                 \
        return error;                                                                              \
    }

#define LP_BY_HAND(...)

#include "src/wire/calls.def"
