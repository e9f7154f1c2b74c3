#include "cli/collect/shared/counts.h"

#include <string.h>

#include "cli/collect/shared/damage.h"

#define INTERVAL (100 * LP_MS)
#define IMPLAUSIBLE (UINT64_C(1) << 40) /* hours of instructions between two readings */

static void record(struct lp_stream *stream, uint32_t place, uint64_t value) {
    if (!stream->counted) stream->counted = lp_alloc(LP_CACHE_PLACES * sizeof *stream->counted);
    struct lp_counted *counted = &stream->counted[place];
    if (value <= counted->seen) return;
    if (value - counted->seen >= IMPLAUSIBLE) lp_pool_condemn(stream->shared, stream->pool);
    if (stream->pool->is_damaged) return;
    enum lp_event_kind kind =
        counted->counts_calls ? LP_EVENT_STACK_CALLS : LP_EVENT_STACK_INSTRUCTIONS;
    lp_tell_fact(
        &stream->intake->lanes,
        (struct lp_event){.kind = kind, .stack = counted->stack, .value = value - counted->seen});
    counted->seen = value;
}

void lp_counts_assign(struct lp_stream *stream, struct lp_long_stack_end end, uint32_t stack) {
    if (!end.place || end.place >= LP_CACHE_PLACES) return;
    record(stream, end.place, (uint64_t)end.counted_from - 1);
    stream->counted[end.place].stack = stack;
    stream->counted[end.place].counts_calls = end.counts_calls;
}

/* Counters only rise. The seal is read last, so it covers the copy. */
static bool copy_counters(const struct lp_stream *stream, const struct lp_chunk *chunk,
                          uint64_t values[LP_CACHE_PLACES]) {
    memcpy(values, chunk->data, LP_CACHE_PLACES * sizeof *values);
    for (uint32_t place = 0; place < LP_CACHE_PLACES; place++)
        if (values[place] - (stream->counted ? stream->counted[place].seen : 0) >= IMPLAUSIBLE)
            return false;
    return chunk->data[LP_CHUNK_CAPACITY - 1] == LP_SCRATCH_SEAL;
}

const uint64_t *lp_counts_copy(struct lp_stream *stream) {
    static uint64_t values[LP_CACHE_PLACES];
    uint32_t index = stream->track->slot->count_chunk - 1;
    stream->next_count = stream->intake->now + INTERVAL;
    bool has_counters = stream->intake->counts && index < stream->pool->map.count;
    if (has_counters && !copy_counters(stream, &stream->pool->map.chunks[index], values))
        lp_pool_condemn(stream->shared, stream->pool);
    return has_counters ? values : NULL;
}

void lp_counts_record(struct lp_stream *stream, const uint64_t *values) {
    for (uint32_t place = 0; values && place < LP_CACHE_PLACES; place++)
        record(stream, place, values[place]);
}
