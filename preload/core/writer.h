/* writer.h: one thread's records, on their way to the launcher.
 *
 * All writes lie between lp_writer_begin and lp_writer_end, on a ready thread, with no call into
 * the program between the two. Nothing here blocks or changes errno. With no chunk free, an event
 * is dropped and counted, and the gap is recorded when there is room again.
 */
#ifndef LP_PRELOAD_CORE_WRITER_H
#define LP_PRELOAD_CORE_WRITER_H

#include "preload/core/self.h"
#include "src/wire/mix.h"
#include "src/wire/records.h"

/* The launcher was the last to touch a chunk, so we prefetch this many bytes ahead of each record.
 */
#define LP_WRITE_AHEAD 512

/* Whether the kernel says that the caller is not on the alternate signal stack. */
bool lp_is_off_signal_stack(void);

/* Whether a signal handler has surely jumped out of the write in progress, which will then never
 * end. `frame` is the stack pointer of the code that now wants to write. */
bool lp_writer_is_abandoned(const void *frame);

/* A write begins while another is in progress, so one of the two is lost. Counts that, and returns
 * true if the new one must give way. */
bool lp_writer_interrupted(const void *frame);

/* In a forked child. If a handler forked within a write, the child goes back to that write, whose
 * memory is its parent's. The rest of it is then diverted to memory that nobody reads. */
void lp_writer_after_fork(void);

bool lp_writer_make_room(size_t size);

/* Returns false, and counts a loss, in a signal handler that interrupted another write. */
LP_INLINE bool lp_writer_begin(void) {
    if (LP_UNLIKELY(lp_self.writing) && lp_writer_interrupted(lp_stack_pointer())) return false;
    lp_self.writing = (uint64_t)lp_stack_pointer();
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void lp_writer_end(void) {
    atomic_signal_fence(memory_order_seq_cst);
    lp_self.writing = 0;
}

void lp_writer_lose(uint64_t stamp);

/* Whether a short record fits. Every size is a multiple of a short record's, so any room is enough.
 */
static inline bool lp_writer_has_room(void) {
    return lp_self.used < lp_self.limit;
}

/* Takes the memory ahead out of the launcher's cache. Between processor dies, a store that has to
 * do so itself doubles the cost of an event. */
LP_INLINE void lp_writer_prefetch(const struct lp_record *place) {
    lp_prefetch_to_write((const char *)place + LP_WRITE_AHEAD);
}

/* A quick write reads the counter last, so that the loads before it finish meanwhile. The record is
 * whole before it counts, since a signal handler may jump away at any point. */
LP_INLINE void lp_writer_put(bool is_quick, struct lp_record record) {
    struct lp_chunk *chunk = lp_self.chunk;
    struct lp_record *place = (struct lp_record *)(chunk->data + lp_self.used);
    size_t used = lp_self.used + sizeof record;
    lp_writer_prefetch(place);
    place->word = record.word;
    atomic_signal_fence(memory_order_seq_cst);
    place->stamp = is_quick ? lp_stamp(LP_CLOCK_COUNTER) : record.stamp;
    atomic_signal_fence(memory_order_seq_cst);
    lp_self.used = used;
    LP_STORE(chunk->used, (uint32_t)used);
}

static inline void lp_write_short(uint64_t stamp, enum lp_record_kind kind, unsigned stack,
                                  uint64_t address) {
    if (LP_LIKELY(lp_writer_has_room()) || lp_writer_make_room(sizeof(struct lp_record)))
        lp_writer_put(false, (struct lp_record){stamp, lp_word(kind, stack, address)});
    else
        lp_writer_lose(stamp);
}

/* Begins a write if the thread is ready, has room for a short record and stamps with the counter.
 * Otherwise does nothing. Images are random, so one comparison also rules out a write in progress.
 */
static inline bool lp_writer_begin_quick(void) {
    if (LP_UNLIKELY(lp_self.quick_image + lp_self.writing != lp_process_image())) return false;
    lp_self.writing = (uint64_t)lp_stack_pointer();
    atomic_signal_fence(memory_order_seq_cst);
    if (LP_LIKELY(lp_writer_has_room())) return true;
    lp_writer_end();
    return false;
}

/* Stamps one record, and ends such a write. */
static inline void lp_write_quick(enum lp_record_kind kind, unsigned stack, uint64_t address) {
    lp_writer_put(true, (struct lp_record){0, lp_word(kind, stack, address)});
    lp_writer_end();
}

/* A long record in two steps, for a payload that is built in place. NULL if there is no room. */
void *lp_write_reserve(size_t most);
void lp_write_commit(uint64_t stamp, enum lp_record_type type, size_t size);

/* `text` may be NULL. A description has a stamp of 0, and its loss is not an event's. */
bool lp_write_long(uint64_t stamp, enum lp_record_type type, const void *payload, size_t size,
                   const char *text);

/* For a kind that is LP_DIRECT. `text` may be NULL. */
static inline bool lp_write_event(uint64_t stamp, struct lp_long_event event, const char *text) {
    return lp_write_long(stamp, LP_LONG_EVENT, &event, sizeof event, text);
}

/* The thread's cache of LP_CACHE_PLACES keys, or NULL if no chunk is free for it. */
uint64_t *lp_writer_cache(void);

/* Claims a zeroed chunk that is freed with the slot, and notes it at `link`. NULL if none is free.
 */
void *lp_writer_scratch(_Atomic uint32_t *link);

/* Writes a notice, unless this image has done so. It may be called at every event. */
void lp_writer_notice(enum lp_notice notice);

#endif
