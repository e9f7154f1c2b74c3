/* counts.c: reads a thread's counters of instructions, and records how far each has risen. */
#include <string.h>

#include "cli/collect/internal.h"

#define INTERVAL (100 * LP_MS)
#define IMPLAUSIBLE (UINT64_C(1) << 40) /* hours of instructions between two readings */

static void record(struct lp_collector *collector, struct lp_stream *stream, uint32_t place,
                   uint64_t value) {
    if (!stream->counted) stream->counted = lp_alloc(LP_CACHE_PLACES * sizeof *stream->counted);
    struct lp_counted *counted = &stream->counted[place];
    if (value <= counted->seen) return;
    if (value - counted->seen >= IMPLAUSIBLE) lp_pool_condemn(collector, stream->pool);
    if (stream->pool->is_damaged) return;
    lp_record_fact(collector, (struct lp_event){.kind = LP_EVENT_STACK_INSTRUCTIONS,
                                                .stack = counted->stack,
                                                .value = value - counted->seen});
    counted->seen = value;
}

void lp_counts_assign(struct lp_collector *collector, struct lp_stream *stream, uint32_t place,
                      uint64_t from, uint32_t stack) {
    if (!place || place >= LP_CACHE_PLACES) return;
    record(collector, stream, place, from);
    stream->counted[place].stack = stack;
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

/* The counters are copied first. So the stream describes all that they have counted, and a place
 * that it gives to another stack has had its last value recorded. */
void lp_counts_read(struct lp_collector *collector, struct lp_track *track) {
    static uint64_t values[LP_CACHE_PLACES];
    struct lp_stream *stream = &track->stream;
    uint32_t index = stream->slot->count_chunk - 1;
    stream->next_count = collector->now + INTERVAL;
    bool has_counters = collector->counts && index < stream->pool->map.count;
    if (has_counters && !copy_counters(stream, &stream->pool->map.chunks[index], values))
        lp_pool_condemn(collector, stream->pool);
    lp_stream_drain(collector, track);
    for (uint32_t place = 0; has_counters && place < LP_CACHE_PLACES; place++)
        record(collector, stream, place, values[place]);
}
