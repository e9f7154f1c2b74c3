#include "cli/collect/shared/stream.h"

#include "cli/collect/shared/counts.h"
#include "cli/collect/shared/damage.h"
#include "cli/collect/shared/memory.h"
#include "cli/collect/shared/records.h"

static bool enter_chunk(struct lp_stream *stream, uint32_t number) {
    if (!lp_pool_enter_chunk(stream->pool, number)) return false;
    lp_pool_free_chunk(stream->pool, stream->chunk);
    stream->chunk = number;
    stream->offset = 0;
    stream->links++;
    return true;
}

static bool read_chunks(struct lp_stream *stream) {
    struct lp_pool pool = stream->pool->map;
    uint32_t links = stream->track->slot->links, first = stream->track->slot->first_chunk;
    if (!stream->chunk && first && !enter_chunk(stream, first)) return false;
    for (uint32_t steps = 0; stream->chunk && steps < pool.count; steps++) {
        const struct lp_chunk *chunk = &pool.chunks[stream->chunk - 1];
        uint32_t next = chunk->next, used = chunk->used;
        if (!lp_read_records(stream, chunk, used) || stream->pool->is_damaged) return false;
        if (!next) break;
        if (used != stream->offset || !enter_chunk(stream, next)) return false;
    }
    return (int32_t)(stream->links - links) >= 0; /* else the list ends too soon */
}

void lp_stream_open(struct lp_shared *shared, struct lp_track *track, struct lp_shared_pool *pool,
                    struct lp_slot *slot, uint32_t seal) {
    track->slot = slot;
    track->has_exited = false;
    track->stream = lp_alloc(sizeof *track->stream);
    *track->stream = (struct lp_stream){shared, shared->intake, track, pool, .seal = seal};
}

void lp_stream_drain(struct lp_track *track) {
    struct lp_stream *stream = track->stream;
    if (!stream) return;
    uint64_t lost = track->slot->lost, lost_since = track->slot->lost_since;
    bool is_sound = !stream->pool->is_damaged && lp_is_slot_sound(stream) &&
                    lp_is_possible_loss(stream->intake, stream->lost, lost) &&
                    (!lost_since || lp_is_possible_stamp(&stream->intake->timebase, lost_since)) &&
                    read_chunks(stream);
    lp_fold_flush(&stream->fold, track);
    if (!is_sound) {
        lp_pool_condemn(stream->shared, stream->pool);
        return;
    }
    if (lost_since > stream->gap_stamp) lp_open_gap(stream, lost_since);
    stream->intake->lanes.lost += lost - stream->lost;
    stream->lost = lost;
}

static void drain_with_counts(struct lp_track *track) {
    const uint64_t *values = lp_counts_copy(track->stream);
    lp_stream_drain(track);
    lp_counts_record(track->stream, values);
}

/* It still sleeps in the call that was announced, and so has written nothing. */
static bool is_dormant(const struct lp_track *track) {
    return track->call.stamp && track->call.seen_stamp == track->call.stamp &&
           track->cpu == LP_CPU_ASLEEP && !track->stream->counted;
}

bool lp_stream_has_news(const struct lp_track *track) {
    if (!track->slot) return false;
    if (track->slot->call_stamp != track->call.seen_stamp) return true;
    const struct lp_stream *stream = track->stream;
    return !track->call.seen_stamp && stream->chunk &&
           (track->slot->links != stream->links ||
            stream->pool->map.chunks[stream->chunk - 1].used != stream->offset);
}

void lp_stream_take_in(struct lp_track *track) {
    track->call.has_ended = false;
    track->call.seen_stamp = track->slot ? track->slot->call_stamp : 0;
    if (!track->slot || is_dormant(track)) return;
    const struct lp_intake *intake = track->stream->intake;
    uint64_t pause_stamp = track->slot->pause_stamp;
    if (intake->counts && intake->now >= track->stream->next_count)
        drain_with_counts(track);
    else
        lp_stream_drain(track);
    lp_pause_watch(track->stream, pause_stamp);
}

static void free_stream(struct lp_track *track) {
    struct lp_stream *stream = track->stream;
    lp_pause_watch(stream, 0);
    for (uint32_t place = 0; stream->places && place < LP_CACHE_PLACES; place++)
        lp_target_release(&stream->intake->lanes.targets,
                          lp_stream_id(stream, place, LP_LONG_TARGET));
    lp_pool_free_chunk(stream->pool, stream->chunk);
    lp_pool_free_slot(stream->pool, track->slot);
    lp_fold_free(&stream->fold);
    free(stream->places);
    free(stream->counted);
    free(stream->frames.items);
    free(stream);
    track->stream = NULL;
    track->slot = NULL;
}

/* The process keeps its image, so that its coroutines do not seem to end. */
void lp_stream_shun_damage(struct lp_track *track) {
    if (!track->slot || !track->stream->pool->is_damaged) return;
    lp_track_push(
        track, LP_QUEUE_THREAD,
        (struct lp_item){track->stream->intake->lanes.merged, .kind = LP_ITEM_GAP, .small = 1});
    free_stream(track);
    track->image->is_outside = track->image->refuses_reading = true;
    track->call.seen_stamp = 0;
    track->found.count = 0;
}

void lp_stream_close(struct lp_track *track) {
    if (track->slot) drain_with_counts(track);
    lp_stream_shun_damage(track);
    if (track->slot) free_stream(track);
}
