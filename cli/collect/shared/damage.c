/* damage.c: notices that a program has written over a pool, and gives that pool up.
 *
 * All that the library writes is self-consistent, so one impossible value shows that others, which
 * look possible, may be wrong too. Nothing of the pool is read after it. The writers are told to
 * stop, and their threads' time is unknown from then on. stream.c and counts.c check the chunks.
 */
#include "cli/collect/internal.h"

void lp_pool_condemn(struct lp_collector *collector, struct lp_shared_pool *pool) {
    if (pool->is_damaged) return;
    pool->is_damaged = true;
    lp_pool_close(pool);
    lp_warn_damage(collector);
}

/* Each event takes more than a nanosecond. */
bool lp_is_possible_loss(const struct lp_collector *collector, uint64_t known, uint64_t stated) {
    return stated >= known &&
           (stated == known || stated < lp_monotonic() - collector->timebase.first_monotonic);
}

/* A writer counts its claim just after making it, so a few may be uncounted. */
static bool is_bitmap_sound(const _Atomic uint64_t *bits, const _Atomic uint32_t *claims,
                            const uint64_t *in_use, uint32_t freed, uint32_t count) {
    int64_t least = (int32_t)(*claims - freed), taken = 0;
    size_t words = lp_pool_words_in_use(bits, least, count);
    for (size_t word = 0; word < words; word++) {
        uint64_t value = bits[word];
        if (in_use[word] & ~value) return false;
        if (value) taken += __builtin_popcountll(value);
    }
    return taken >= least &&
           taken <= (int64_t)(int32_t)(*claims - freed) + LP_MIN(count, LP_POOL_USUAL_CHUNKS) / 4;
}

static bool is_header_sound(const struct lp_collector *collector,
                            const struct lp_shared_pool *pool) {
    const struct lp_pool_header *header = pool->map.header;
    return header->version == LP_WIRE_VERSION && header->clock == collector->timebase.clock &&
           header->key == pool->key && header->slow_call == pool->slow_call &&
           header->launcher == pool->launcher && header->counts == collector->counts &&
           header->lines_sent == pool->lines_sent &&
           is_bitmap_sound(header->slots_taken, &header->slot_claims, pool->adopted,
                           pool->slots_freed, pool->map.count) &&
           is_bitmap_sound(header->chunks_taken, &header->chunk_claims, pool->being_read,
                           pool->chunks_freed, pool->map.count);
}

void lp_audit_pool(struct lp_collector *collector, struct lp_shared_pool *pool) {
    uint64_t unseen = pool->map.header->unseen;
    if (!is_header_sound(collector, pool) || !lp_is_possible_loss(collector, pool->unseen, unseen))
        lp_pool_condemn(collector, pool);
    if (pool->is_damaged) {
        lp_pool_close(pool); /* more garbage may have opened it again */
        return;
    }
    lp_timebase_publish(&collector->timebase, &pool->map.header->beacon);
    collector->lost += unseen - pool->unseen;
    pool->unseen = unseen;
}

bool lp_is_slot_sound(const struct lp_collector *collector, const struct lp_stream *stream) {
    const struct lp_slot *slot = stream->slot;
    uint32_t count = stream->pool->map.count;
    uint64_t call_stamp = slot->call_stamp;
    return slot->live == stream->seal && lp_identity_seal(&slot->identity) == stream->seal &&
           slot->cache_chunk <= count && slot->count_chunk <= count && slot->call < LP_CALL_COUNT &&
           (!call_stamp || lp_is_possible_stamp(&collector->timebase, call_stamp));
}

/* The process keeps its image, so that its coroutines do not seem to end. */
void lp_track_shun_damage(struct lp_collector *collector, struct lp_track *track) {
    if (!track->stream.slot || !track->stream.pool->is_damaged) return;
    lp_stream_close(collector, &track->stream);
    track->image->is_outside = track->image->refuses_reading = true;
    track->seen_call_stamp = 0;
    track->found.count = 0;
    lp_queue_push(&track->queues[LP_QUEUE_THREAD],
                  (struct lp_item){collector->merged, .kind = LP_ITEM_GAP, .small = 1});
}
