/* thread.h: the calling thread's slot, and its private state. */
#ifndef LP_CORE_THREAD_H
#define LP_CORE_THREAD_H

#include "preload/core/session.h"
#include "src/wire/records.h"
#include "src/wire/stamp.h"

/* Small, because thread-local data comes out of each thread's stack. */
struct lp_own_thread {
    uint64_t image;        /* equals the process's while this thread records */
    uint64_t quick_image;  /* the same, if the clock is the counter */
    uint64_t state;        /* the tagged state that is running; may be stale after a longjmp */
    uint64_t failed_state; /* the address of a coroutine that is being closed after an error */
    struct lp_slot *slot;
    struct lp_chunk *chunk;
    size_t used, limit; /* in the chunk; a limit of 0 sends the next write down the slow path */
    uint64_t *cache;    /* the key of what was described at each place */
    uint64_t lost, lost_since;
    uint64_t clock_shift;
    uint64_t unsure_state;     /* one that an error may have left, and Lua have freed since */
    uint64_t sure_found_state; /* the launcher's word, once it has been probed */
    volatile uint64_t writing; /* the frame of the write in progress, or 0 */
    uint32_t refusals;         /* of other writes, during that one */
    uint32_t chunk_number, evictions, session, last_unnamed;
    struct {
        _Atomic uint64_t *counters; /* by place */
        uint64_t call, code;        /* of the last instruction */
        uint32_t place, unsent, with_jit;
    } count;
    struct {
        uint64_t frame; /* on the C stack, of the innermost */
        uint32_t depth;
    } entry;              /* the open calls into Lua */
    bool switches_stacks; /* so `state` may be any that it once ran */
    bool is_diverted;     /* see lp_writer_after_fork */
    bool joining;
};

extern LP_HIDDEN _Thread_local struct lp_own_thread lp_self
    __attribute__((tls_model("initial-exec")));

/* Claims a slot. Preserves errno. */
bool lp_thread_join(void);

static inline uint64_t lp_process_image(void) {
    return atomic_load_explicit(&lp_session.process->image, memory_order_relaxed);
}

/* Whether this thread records. Ask again after any call that may fork or switch threads. */
static inline bool lp_thread_ready(void) {
    return LP_LIKELY(lp_self.image == lp_process_image()) || lp_thread_join();
}

static inline uint64_t lp_now(void) {
    if (LP_LIKELY(lp_session.clock == LP_CLOCK_COUNTER)) return lp_stamp(LP_CLOCK_COUNTER);
    return lp_monotonic() + lp_self.clock_shift;
}

/* Ready threads only. */
static inline void lp_thread_run(uint64_t tagged_state) {
    lp_self.state = tagged_state;
    LP_STORE(lp_self.slot->state, tagged_state);
}

/* Sets the first clear bit of `count`, and returns its number counting from 1, or 0. */
uint32_t lp_claim_bit(_Atomic uint64_t *bits, uint32_t count);

/* Has lp_thread_exit called as each thread ends. Once. */
void lp_thread_watch_exits(void);
void lp_thread_exit(void);

#endif
