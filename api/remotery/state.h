/* state.h: what the whole library shares, and what each thread has.
 *
 * There is one instance, in static memory, so a call that races with its destruction is harmless.
 */
#ifndef LP_RMT_STATE_H
#define LP_RMT_STATE_H

#include <errno.h>
#include <stdatomic.h>
#include <time.h>

#include "api/luaprof.h"
#include "api/remotery/gl.h"
#include "api/remotery/tree.h"

struct lp_rmt_instance {
    rmtSettings settings;
    Remotery *_Atomic current; /* while NULL, calls do nothing */
    _Atomic uint32_t life;     /* rises with each creation */
    _Atomic uint64_t created;
};

extern struct lp_rmt_instance lp_rmt;
extern rmtProperty lp_rmt_root_property;

struct lp_rmt_thread {
    char name[LP_RMT_NAME_SIZE];
    const char *error, *warning;
    uint32_t life; /* in which its samples were begun */
    struct lp_rmt_builder cpu;
    struct lp_rmt_gpu {
        struct lp_rmt_builder open;
        struct lp_rmt_queue awaited;
        struct lp_rmt_gl gl;
        uint64_t reached;    /* the time of the last mark */
        uint64_t offset;     /* from the GPU's clock to ours */
        uint64_t calibrated; /* when that was measured, */
        void *context;       /* and where */
    } gpu;
};

/* The calling thread's, or NULL if there is no memory for it. */
struct lp_rmt_thread *lp_rmt_thread(void);

/* Sets the thread's last error. A warning also goes to the log, unless it repeats the last. */
void lp_rmt_fail(const char *message);
void lp_rmt_warn(const char *message);

/* Whether there is an instance, for a call that reports its lack. */
bool lp_rmt_require_instance(void);

/* The one lock. It is never held across a call of the program's code. */
void lp_rmt_lock(void);
void lp_rmt_unlock(void);

static inline uint64_t lp_rmt_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline void lp_rmt_restore_errno(const int *saved) {
    errno = *saved;
}

/* To the end of the block. */
#define LP_RMT_KEEP_ERRNO                                                                          \
    __attribute__((cleanup(lp_rmt_restore_errno), unused)) const int saved_errno = errno

#endif
