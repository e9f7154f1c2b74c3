/* thread.h: joins the calling thread to the recording, by claiming a slot of the pool for it. */
#ifndef LP_PRELOAD_CORE_THREAD_H
#define LP_PRELOAD_CORE_THREAD_H

#include "preload/core/writer.h"

/* Claims a slot. If it cannot, the first counts the caller's event as lost. They preserve errno. */
bool lp_thread_join(void);
bool lp_thread_join_without_loss(void);

static inline bool lp_thread_has_joined(void) {
    return LP_LIKELY(lp_self.image == lp_process_image());
}

/* Whether this thread records. Ask again after any call that may fork or switch threads. */
static inline bool lp_thread_ready(void) {
    return lp_thread_has_joined() || lp_thread_join();
}

/* Notes which Lua state the thread runs, for us and for the launcher. Ready threads only. */
static inline void lp_thread_run(uint64_t tagged_state) {
    lp_self.state = tagged_state;
    LP_STORE(lp_self.slot->state, tagged_state);
}

/* Writes a notice, unless this image has done so. On any thread, outside a write. */
void lp_thread_notice(enum lp_notice notice);

/* A thread joins again after a fork and at each attachment. `forget` is then called on it, to clear
 * the thread-local data that other parts kept for the last recording. Before any session opens. */
void lp_thread_on_join(void (*forget)(void));

/* Has `end` called as each thread that has joined ends. Call it once. */
void lp_thread_on_exit(void (*end)(void *));

#endif
