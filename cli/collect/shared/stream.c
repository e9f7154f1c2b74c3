/* stream.c: reads the records in a thread's chunks. The target may change them at any moment, so
 * each is copied before it is looked at, and every number in it is checked. */
#include <string.h>

#include "cli/collect/internal.h"

/* Room for the largest record, and for zeros after it, which end any text. */
#define PAYLOAD_PADDING 64

#define BRIEF_CALLS (50 * LP_US)

static inline uint32_t stack_at(const struct lp_stream *stream, uint64_t place) {
    return lp_stream_id(stream, place, LP_LONG_STACK_END);
}

static inline void push(struct lp_track *track, struct lp_item item) {
    lp_queue_push(&track->queues[LP_QUEUE_THREAD], item);
    if (track->source != LP_FROM_PERF) lp_ledger_activity(&track->ledger, item.time);
}

/* Takes back the resume. If it has been recorded already, it can only be ended. */
static void refuse(struct lp_track *track, struct lp_item item) {
    struct lp_queue *queue = &track->queues[LP_QUEUE_THREAD];
    for (size_t at = queue->tail; at != queue->head && queue->tail - at < 16;) {
        struct lp_item *earlier = lp_queue_at(queue, --at);
        if (earlier->address == item.address &&
            (earlier->kind == LP_ITEM_START || earlier->kind == LP_ITEM_RESUME)) {
            earlier->kind = LP_ITEM_NOTHING;
            return;
        }
    }
    item.kind = LP_ITEM_YIELD;
    push(track, item);
}

/* A host may call Lua millions of times a second. A call that has just ended joins the one before
 * it, while the two are brief and nothing lies between. */
static inline void read_depth(struct lp_track *track, struct lp_item item) {
    struct lp_queue *queue = &track->queues[LP_QUEUE_THREAD];
    bool joins = queue->tail - queue->head >= 3;
    for (size_t back = 1; joins && back <= 3; back++) {
        const struct lp_item *earlier = lp_queue_at(queue, queue->tail - back);
        joins = earlier->kind == LP_ITEM_DEPTH && earlier->address == item.address + back % 2 &&
                earlier->time + BRIEF_CALLS > item.time;
    }
    if (joins) queue->tail -= 2;
    push(track, item);
}

static bool read_other_short(struct lp_track *track, uint64_t time, uint64_t word) {
    static const uint8_t news[LP_STATE_NEWS] = {[LP_STATE_CLOSED] = LP_ITEM_STATE_CLOSED,
                                                [LP_STATE_INHERITED] = LP_ITEM_INHERITED,
                                                [LP_STATE_EXISTS] = LP_ITEM_EXISTS,
                                                [LP_STATE_CENSUS_END] = LP_ITEM_CENSUS_END};
    uint64_t large = lp_word_large(word);
    unsigned small = lp_word_small(word);
    uint32_t stack = stack_at(&track->stream, small);
    switch (lp_word_kind(word)) {
    case LP_RECORD_REFUSED: refuse(track, (struct lp_item){time, large}); return true;
    case LP_RECORD_STATE:
        if (small < LP_STATE_NEWS) push(track, (struct lp_item){time, large, news[small]});
        return small < LP_STATE_NEWS;
    case LP_RECORD_DEPTH:
        read_depth(track, (struct lp_item){time, large, LP_ITEM_DEPTH, 0, stack});
        return true;
    case LP_RECORD_POLL:
        if (large >= LP_CALL_COUNT) return false;
        push(track, (struct lp_item){time, large, LP_ITEM_POLL, 0, stack});
        return true;
    default: return false;
    }
}

static inline bool read_short(struct lp_track *track, uint64_t time, uint64_t word) {
    static const uint8_t kinds[16] = {
        [LP_RECORD_RESUME] = LP_ITEM_RESUME, [LP_RECORD_CLOSE] = LP_ITEM_CLOSE,
        [LP_RECORD_YIELD] = LP_ITEM_YIELD,   [LP_RECORD_RETURN] = LP_ITEM_RETURN,
        [LP_RECORD_FAIL] = LP_ITEM_FAIL,     [LP_RECORD_COUNTED] = LP_ITEM_COUNTED};
    unsigned kind = kinds[lp_word_kind(word)];
    if (!kind) return read_other_short(track, time, word);
    /* Filled in place: this runs for every switch. */
    struct lp_item *item = lp_queue_add(&track->queues[LP_QUEUE_THREAD], time);
    item->address = lp_word_large(word);
    item->kind = kind;
    item->small = 0;
    item->stack = stack_at(&track->stream, lp_word_small(word));
    item->global = 0;
    if (track->source != LP_FROM_PERF) lp_ledger_activity(&track->ledger, time);
    return true;
}

static inline void read_zone(struct lp_track *track, uint64_t time, struct lp_record record) {
    uint64_t large = lp_word_large(record.word);
    struct lp_item item = {time, large, LP_ITEM_CAUGHT};
    if (lp_word_kind(record.word) != LP_RECORD_CAUGHT)
        item = (struct lp_item){
            time,
            lp_short_stamp(record.stamp),
            lp_word_kind(record.word) == LP_RECORD_ZONE ? LP_ITEM_ZONE : LP_ITEM_ZONE_END,
            large & 0xff,
            lp_stream_id(&track->stream, lp_word_small(record.word), LP_LONG_LABEL),
            stack_at(&track->stream, large >> 8)};
    push(track, item);
}

static void open_gap(struct lp_collector *collector, struct lp_track *track, uint64_t stamp) {
    if (!stamp || stamp == track->stream.gap_stamp) return;
    track->stream.gap_stamp = stamp;
    push(track, (struct lp_item){lp_time_of_stamp(&collector->timebase, stamp), .kind = LP_ITEM_GAP,
                                 .small = 1});
}

static void read_module(struct lp_track *track, uint64_t begin, uint64_t end, const char *name) {
    struct lp_queued_module *module = lp_alloc(sizeof *module + strlen(name) + 1);
    module->length = end - LP_MIN(begin, end);
    stpcpy(module->name, name);
    push(track, (struct lp_item){end, (uintptr_t)module, LP_ITEM_MODULE});
}

static bool read_long(struct lp_collector *collector, struct lp_track *track, uint64_t time,
                      unsigned type, const void *shared, size_t size) {
    static union {
        char bytes[LP_CHUNK_CAPACITY + PAYLOAD_PADDING];
        struct lp_long_start start;
        struct lp_long_wait wait;
        struct lp_long_exit exit;
        struct lp_long_lost lost;
        struct lp_long_module module;
    } copy;
    struct lp_stream *stream = &track->stream;
    memset(mempcpy(copy.bytes, shared, size), 0, PAYLOAD_PADDING);
    switch (type) {
    case LP_LONG_START:
        lp_heap_add(track->image, copy.start.state, copy.start.global);
        push(track,
             (struct lp_item){time, copy.start.state & LP_ADDRESS_MASK, LP_ITEM_START, 0,
                              stack_at(stream, copy.start.body), lp_global_key(copy.start.global)});
        break;
    case LP_LONG_WAIT:
        if (copy.wait.call >= LP_CALL_COUNT ||
            !lp_is_possible_stamp(&collector->timebase, copy.wait.begin_stamp))
            return false;
        lp_waits_record(collector, track, &copy.wait, time);
        stream->has_waited = true;
        break;
    case LP_LONG_EXIT:
        lp_track_set_name(track, time, copy.bytes + sizeof copy.exit);
        if (track->source != LP_FROM_PERF) lp_ledger_usage(&track->ledger, time, copy.exit.usage);
        stream->has_exited = track->has_exited = true;
        track->next_poll = 0;
        break;
    case LP_LONG_LAUNCH: lp_unreached_read_launch(collector, track, time, copy.bytes); break;
    case LP_LONG_LOST:
        open_gap(collector, track, copy.lost.begin_stamp);
        push(track, (struct lp_item){time, .kind = LP_ITEM_GAP});
        break;
    case LP_LONG_MODULE:
        if (!lp_is_possible_stamp(&collector->timebase, copy.module.begin_stamp)) return false;
        read_module(track, lp_time_of_stamp(&collector->timebase, copy.module.begin_stamp), time,
                    copy.bytes + sizeof copy.module);
        break;
    default:
        if (!type || type > LP_LONG_GPU_ZONE) return false;
        if (type > LP_LONG_LABEL)
            lp_read_annotation(collector, track, time, type, copy.bytes, size);
        else
            lp_read_description(collector, track, type, copy.bytes);
    }
    return true;
}

/* Descriptions have a stamp of 0. */
static bool is_possible_record(const struct lp_collector *collector, struct lp_record record) {
    return record.stamp ? lp_is_possible_stamp(&collector->timebase, record.stamp)
                        : lp_word_kind(record.word) == LP_RECORD_LONG;
}

/* This and those that it calls return false at what the library cannot have written. */
static bool read_chunk(struct lp_collector *collector, struct lp_track *track,
                       const struct lp_chunk *chunk, uint32_t used) {
    const struct lp_timebase *timebase = &collector->timebase;
    uint32_t at = track->stream.offset;
    if (used > LP_CHUNK_CAPACITY || used % sizeof(struct lp_record)) return false;
    while (at < used) {
        const volatile struct lp_record *record = (const void *)(chunk->data + at);
        uint64_t stamp = record->stamp, word = record->word, time;
        if (lp_is_recent_stamp(timebase, stamp))
            time = lp_time_of_recent_stamp(timebase, stamp);
        else if (is_possible_record(collector, (struct lp_record){stamp, word}))
            time = lp_time_of_stamp(timebase, stamp);
        else
            return false;
        at += sizeof *record;
        if (lp_word_kind(word) >= LP_RECORD_ZONE) {
            read_zone(track, time, (struct lp_record){stamp, word});
        } else if (lp_word_kind(word) != LP_RECORD_LONG) {
            if (!read_short(track, time, word)) return false;
        } else if (lp_record_padded(lp_word_large(word)) <= used - at &&
                   read_long(collector, track, time, lp_word_small(word), chunk->data + at,
                             lp_word_large(word))) {
            at += (uint32_t)lp_record_padded(lp_word_large(word));
        } else {
            return false;
        }
    }
    track->stream.offset = at;
    return true;
}

static bool enter_chunk(struct lp_stream *stream, uint32_t number) {
    if (!lp_pool_enter_chunk(stream->pool, number)) return false;
    lp_pool_free_chunk(stream->pool, stream->chunk);
    stream->chunk = number;
    stream->offset = 0;
    stream->links++;
    return true;
}

static bool read_chunks(struct lp_collector *collector, struct lp_track *track) {
    struct lp_stream *stream = &track->stream;
    struct lp_pool pool = stream->pool->map;
    uint32_t links = stream->slot->links, first = stream->slot->first_chunk;
    if (!stream->chunk && first && !enter_chunk(stream, first)) return false;
    for (uint32_t steps = 0; stream->chunk && steps < pool.count; steps++) {
        const struct lp_chunk *chunk = &pool.chunks[stream->chunk - 1];
        uint32_t next = chunk->next, used = chunk->used;
        if (!read_chunk(collector, track, chunk, used) || stream->pool->is_damaged) return false;
        if (!next) break;
        if (used != stream->offset || !enter_chunk(stream, next)) return false;
    }
    return (int32_t)(stream->links - links) >= 0; /* else the list ends too soon */
}

void lp_stream_drain(struct lp_collector *collector, struct lp_track *track) {
    struct lp_stream *stream = &track->stream;
    uint64_t lost = stream->slot->lost, lost_since = stream->slot->lost_since;
    if (stream->pool->is_damaged || !lp_is_slot_sound(collector, stream) ||
        !lp_is_possible_loss(collector, stream->lost, lost) ||
        (lost_since && !lp_is_possible_stamp(&collector->timebase, lost_since)) ||
        !read_chunks(collector, track)) {
        lp_pool_condemn(collector, stream->pool);
        return;
    }
    if (lost_since > stream->gap_stamp) open_gap(collector, track, lost_since);
    collector->lost += lost - stream->lost;
    stream->lost = lost;
}

void lp_stream_close(struct lp_collector *collector, struct lp_stream *stream) {
    for (uint32_t place = 0; stream->places && place < LP_CACHE_PLACES; place++)
        lp_target_release(&collector->targets, lp_stream_id(stream, place, LP_LONG_TARGET));
    lp_pool_free_chunk(stream->pool, stream->chunk);
    lp_pool_free_slot(stream->pool, stream->slot);
    free(stream->places);
    free(stream->counted);
    free(stream->frames.items);
    *stream = (struct lp_stream){0};
}
