/* self.h: what the calling thread needs to write a record. The other parts of the library keep
 * their own thread-local data. */
#ifndef LP_PRELOAD_CORE_SELF_H
#define LP_PRELOAD_CORE_SELF_H

#include "preload/core/session.h"
#include "src/wire/stamp.h"

#define LP_NO_IMAGE 1 /* no process has this image, so a thread with it has yet to join */

/* What a thread has been seen to do with C stacks other than its own. See lua/switches.h. */
enum lp_fiber_use { LP_NO_FIBERS, LP_ON_FIBERS, LP_HIDDEN_SWITCHES, LP_HOOKED_SWITCHES };

struct lp_own_thread {
    uint64_t image; /* equals the process's while this thread records */
    uint64_t
        quick_image; /* the same if stamps come from the processor's counter; else LP_NO_IMAGE */
    uint64_t state;  /* the tagged state that is running; may be stale after a longjmp */
    struct lp_slot *slot;
    struct lp_chunk *chunk;
    size_t used, limit; /* in the chunk; a limit of 0 sends the next write down the slow path */
    uint64_t *cache;    /* see cache.h */
    uint64_t lost, lost_since; /* the number of lost events, and the stamp at which a gap began */
    uint64_t clock_shift;      /* from this thread's monotonic clock to the launcher's */
    volatile uint64_t writing; /* the stack pointer of the write in progress, or 0 */
    uint64_t home, home_size;  /* see home.h */
    uint64_t quick_floor;      /* a resume with a lower stack pointer takes the slow path */
    uint32_t refusals;         /* of other writes, during that one */
    uint32_t chunk_number, session;
    bool switches_stacks; /* it has jumped or changed C fibers, so `state` may be any that it ran */
    uint8_t fibers;       /* enum lp_fiber_use */
    bool is_diverted;     /* see lp_writer_after_fork */
    bool joining;
};

extern LP_HIDDEN LP_THREAD_LOCAL struct lp_own_thread lp_self;

static inline uint64_t lp_process_image(void) {
    return atomic_load_explicit(&lp_session.process->image, memory_order_relaxed);
}

static inline uint64_t lp_now(void) {
    if (LP_LIKELY(lp_session.clock == LP_CLOCK_COUNTER)) return lp_stamp(LP_CLOCK_COUNTER);
    return lp_monotonic() + lp_self.clock_shift;
}

#endif
