#include "cli/collect/shared/damage.h"

#include "src/base/text.h"

void lp_pool_condemn(struct lp_shared *shared, struct lp_shared_pool *pool) {
    if (pool->is_damaged) return;
    pool->is_damaged = true;
    lp_pool_close(pool);
    if (shared->unreached->has_damage) return;
    shared->unreached->has_damage = true;
    char *text =
        lp_format("The data is damaged: some time after %s, the program wrote over the memory that "
                  "it shares with luaprof. From then on its states are unknown, and its events are "
                  "missing and not counted. Look for a stray write, as with AddressSanitizer.",
                  lp_show_time(shared->intake->lanes.merged).text);
    lp_warn_blind_spot(shared->intake, text);
    lp_warn_miscount(shared->intake, "the program wrote over the counters or the events");
    free(text);
}

/* Each event takes more than a nanosecond. */
bool lp_is_possible_loss(const struct lp_intake *intake, uint64_t known, uint64_t stated) {
    return stated >= known &&
           (stated == known || stated < lp_monotonic() - intake->timebase.first_monotonic);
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

static bool is_header_sound(const struct lp_shared *shared, const struct lp_shared_pool *pool) {
    const struct lp_pool_header *header = pool->map.header;
    return header->version == LP_WIRE_VERSION && header->clock == shared->intake->timebase.clock &&
           header->key == pool->key && header->slow_call == pool->slow_call &&
           header->launcher == pool->launcher && header->counts == shared->intake->counts &&
           header->memory_rate == shared->intake->memory_rate &&
           header->lines_sent == pool->lines_sent &&
           is_bitmap_sound(header->slots_taken, &header->slot_claims, pool->adopted,
                           pool->slots_freed, pool->map.count) &&
           is_bitmap_sound(header->chunks_taken, &header->chunk_claims, pool->being_read,
                           pool->chunks_freed, pool->map.count);
}

void lp_audit_pool(struct lp_shared *shared, struct lp_shared_pool *pool) {
    uint64_t unseen = pool->map.header->unseen;
    if (!is_header_sound(shared, pool) ||
        !lp_is_possible_loss(shared->intake, pool->unseen, unseen))
        lp_pool_condemn(shared, pool);
    if (pool->is_damaged) {
        lp_pool_close(pool); /* more garbage may have opened it again */
        return;
    }
    lp_timebase_publish(&shared->intake->timebase, &pool->map.header->beacon);
    shared->intake->lanes.lost += unseen - pool->unseen;
    pool->unseen = unseen;
}

bool lp_is_slot_sound(const struct lp_stream *stream) {
    const struct lp_slot *slot = stream->track->slot;
    uint32_t count = stream->pool->map.count;
    uint64_t call_stamp = slot->call_stamp;
    return slot->live == stream->seal && lp_identity_seal(&slot->identity) == stream->seal &&
           slot->cache_chunk <= count && slot->count_chunk <= count && slot->call < LP_CALL_COUNT &&
           (!call_stamp || lp_is_possible_stamp(&stream->intake->timebase, call_stamp));
}
