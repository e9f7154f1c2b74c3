#include "preload/core/writer.h"

#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "preload/core/sandbox.h"
#include "preload/core/window.h"

#define LEAST_SIGNAL_FRAME 900 /* bytes */
#define MOST_REFUSALS 1024

_Static_assert(LP_CACHE_PLACES * sizeof(uint64_t) < LP_CHUNK_CAPACITY, "the cache fits a chunk");

/* The shared count is raised atomically. With a load and a store, we could overwrite the losses of
 * a signal handler that ran in between. */
static void count_loss(void) {
    lp_self.lost++;
    atomic_fetch_add_explicit(&lp_self.slot->lost, 1, memory_order_relaxed);
}

void lp_writer_lose(uint64_t stamp) {
    count_loss();
    if (!lp_self.lost_since) LP_STORE(lp_self.slot->lost_since, lp_self.lost_since = stamp);
    lp_self.limit = 0;
}

bool lp_is_off_signal_stack(void) {
    stack_t stack = {0};
    return !lp_sandbox_is_hushed() &&
           lp_bare_syscall(SYS_sigaltstack, 0, (long)&stack, 0, 0) == 0 &&
           !(stack.ss_flags & SS_ONSTACK);
}

/* A signal handler that will return to the write runs on the alternate signal stack, or at least a
 * signal frame below the write. Code that runs anywhere else must have jumped out of the write. */
bool lp_writer_is_abandoned(const void *frame) {
    return (uint64_t)frame + LEAST_SIGNAL_FRAME >= lp_self.writing && lp_is_off_signal_stack();
}

/* After very many refusals we assume a jump too, since no handler makes so many events. */
bool lp_writer_interrupted(const void *frame) {
    if (++lp_self.refusals < MOST_REFUSALS && !lp_writer_is_abandoned(frame)) {
        count_loss();
        return true;
    }
    lp_self.refusals = 0;
    lp_self.switches_stacks = true;
    lp_writer_lose(lp_now());
    return false;
}

void lp_writer_after_fork(void) {
    if (!lp_self.writing || !LP_LOAD(lp_session.recording)) return;
    lp_self.is_diverted = true;
    lp_session_divert(lp_self.slot);
}

/* If a signal handler forks during the claim, the chunk is not the child's. */
static struct lp_chunk *claim_chunk(uint32_t *number) {
    if (!lp_session_poll() || lp_self.is_diverted) return NULL;
    struct lp_chunk *chunk = lp_window_claim_chunk(lp_self.slot, number);
    atomic_signal_fence(memory_order_seq_cst);
    return lp_self.is_diverted ? NULL : chunk;
}

static bool next_chunk(void) {
    uint32_t number, last = lp_self.chunk_number;
    struct lp_chunk *chunk = claim_chunk(&number);
    lp_self.refusals = 0;
    if (!chunk) return false;
    _Atomic uint32_t *link = lp_self.chunk ? &lp_self.chunk->next : &lp_self.slot->first_chunk;
    lp_self.chunk = chunk;
    lp_self.chunk_number = number;
    lp_self.used = 0;
    LP_STORE(*link, number);
    lp_window_leave_chunk(lp_self.slot, last);
    LP_STORE(lp_self.slot->links, LP_LOAD(lp_self.slot->links) + 1);
    return true;
}

static size_t long_size(size_t payload) {
    return sizeof(struct lp_record) + lp_record_padded(payload);
}

static void *payload_here(void) {
    return lp_self.chunk->data + lp_self.used + sizeof(struct lp_record);
}

bool lp_writer_make_room(size_t size) {
    struct lp_long_lost gap = {lp_self.lost_since};
    if (gap.begin_stamp) size += long_size(sizeof gap);
    if ((!lp_self.chunk || lp_self.used + size > LP_CHUNK_CAPACITY) && !next_chunk()) return false;
    lp_self.limit = LP_CHUNK_CAPACITY;
    if (gap.begin_stamp) {
        memcpy(payload_here(), &gap, sizeof gap);
        lp_write_commit(lp_now(), LP_LONG_LOST, sizeof gap);
        LP_STORE(lp_self.slot->lost_since, lp_self.lost_since = 0);
    }
    return true;
}

void *lp_write_reserve(size_t most) {
    size_t size = long_size(most);
    return lp_self.used + size <= lp_self.limit || lp_writer_make_room(size) ? payload_here()
                                                                             : NULL;
}

void lp_write_commit(uint64_t stamp, enum lp_record_type type, size_t size) {
    *(struct lp_record *)(lp_self.chunk->data + lp_self.used) =
        (struct lp_record){stamp, lp_word(LP_RECORD_LONG, type, size)};
    lp_self.used += long_size(size);
    LP_STORE(lp_self.chunk->used, (uint32_t)lp_self.used);
}

bool lp_write_long(uint64_t stamp, enum lp_record_type type, const void *payload, size_t size,
                   const char *text) {
    size_t text_size = text ? strlen(text) + 1 : 0;
    char *out = lp_write_reserve(size + text_size);
    if (!out) {
        if (stamp) lp_writer_lose(stamp);
        return false;
    }
    if (size) memcpy(out, payload, size);
    if (text) memcpy(out + size, text, text_size);
    lp_write_commit(stamp, type, size + text_size);
    return true;
}

void *lp_writer_scratch(_Atomic uint32_t *link) {
    uint32_t number;
    struct lp_chunk *chunk = claim_chunk(&number);
    if (!chunk) return NULL;
    unsigned char *memory = memset(chunk->data, 0, LP_CHUNK_CAPACITY);
    memory[LP_CHUNK_CAPACITY - 1] = LP_SCRATCH_SEAL;
    LP_STORE(*link, number);
    return memory;
}

uint64_t *lp_writer_cache(void) {
    if (!lp_self.cache) lp_self.cache = lp_writer_scratch(&lp_self.slot->cache_chunk);
    return lp_self.cache;
}

void lp_writer_notice(enum lp_notice notice) {
    static _Atomic uint64_t told[LP_NOTICE_COUNT];
    struct lp_long_notice payload = {notice};
    if (LP_LOAD(told[notice]) != lp_self.image &&
        lp_write_long(0, LP_LONG_NOTICE, &payload, sizeof payload, NULL))
        LP_STORE(told[notice], lp_self.image);
}
