#include "cli/collect/shared/records.h"

#include "cli/collect/shared/annotations.h"
#include "cli/collect/shared/calls.h"
#include "cli/collect/shared/descriptions.h"
#include "cli/collect/shared/memory.h"
#include "cli/collect/shared/names.h"
#include "cli/collect/shared/notices.h"
#include "cli/collect/shared/questions.h"

/* Zeros after a payload, which end any text. */
#define PAYLOAD_PADDING 64

#define BRIEF_CALLS (50 * LP_US)
#define REFUSAL_REACH 16 /* items */

/* Short records */

struct short_record {
    uint64_t time, stamp, large;
    unsigned small;
};

/* Filled in place: this runs for every switch. */
LP_INLINE bool push(struct lp_stream *stream, struct short_record record, enum lp_item_kind kind,
                    uint32_t stack) {
    struct lp_track *track = stream->track;
    struct lp_item *item = lp_queue_add(&track->lane.queues[LP_QUEUE_THREAD], record.time);
    item->address = record.large;
    item->kind = kind;
    item->small = 0;
    item->stack = stack;
    item->global = 0;
    if (track->source != LP_FROM_PERF) lp_ledger_activity(&track->ledger, record.time);
    return true;
}

static bool read_resume(struct lp_stream *stream, struct short_record record) {
    return push(stream, record, LP_ITEM_RESUME, 0);
}

static bool read_yield(struct lp_stream *stream, struct short_record record) {
    return push(stream, record, LP_ITEM_YIELD, lp_stream_stack(stream, record.small));
}

static bool read_fail(struct lp_stream *stream, struct short_record record) {
    return push(stream, record, LP_ITEM_FAIL, lp_stream_stack(stream, record.small));
}

static bool read_return(struct lp_stream *stream, struct short_record record) {
    return push(stream, record, LP_ITEM_RETURN, 0);
}

static bool read_close(struct lp_stream *stream, struct short_record record) {
    return push(stream, record, LP_ITEM_CLOSE, 0);
}

static bool read_park(struct lp_stream *stream, struct short_record record) {
    return push(stream, record, LP_ITEM_PARK, lp_stream_stack(stream, record.small));
}

static bool read_unpark(struct lp_stream *stream, struct short_record record) {
    return push(stream, record, LP_ITEM_UNPARK, 0);
}

static bool read_caught(struct lp_stream *stream, struct short_record record) {
    return push(stream, record, LP_ITEM_CAUGHT, 0);
}

static bool read_poll(struct lp_stream *stream, struct short_record record) {
    return record.large < LP_CALL_COUNT &&
           push(stream, record, LP_ITEM_POLL, lp_stream_stack(stream, record.small));
}

static bool read_counted(struct lp_stream *stream, struct short_record record) {
    lp_track_push_own(stream->track,
                      lp_brief_event(record.time, LP_EVENT_THREAD_INSTRUCTIONS, 0, record.large));
    return true;
}

/* Takes back the resume. If it has been recorded already, it can only be ended. */
static bool read_refused(struct lp_stream *stream, struct short_record record) {
    struct lp_queue *queue = &stream->track->lane.queues[LP_QUEUE_THREAD];
    for (size_t at = queue->tail; at != queue->head && queue->tail - at < REFUSAL_REACH;) {
        struct lp_item *earlier = lp_queue_at(queue, --at);
        if (earlier->address == record.large &&
            (earlier->kind == LP_ITEM_START || earlier->kind == LP_ITEM_RESUME)) {
            earlier->kind = LP_ITEM_NOTHING;
            return true;
        }
    }
    return push(stream, record, LP_ITEM_YIELD, 0);
}

/* A host may call Lua millions of times a second. A call that has just ended joins the one before
 * it, while the two are brief and nothing lies between. */
static bool read_depth(struct lp_stream *stream, struct short_record record) {
    struct lp_queue *queue = &stream->track->lane.queues[LP_QUEUE_THREAD];
    bool joins = queue->tail - queue->head >= 3;
    for (size_t back = 1; joins && back <= 3; back++) {
        const struct lp_item *earlier = lp_queue_at(queue, queue->tail - back);
        joins = lp_is_brief_event(earlier, LP_EVENT_DEPTH) &&
                earlier->address == record.large + back % 2 &&
                earlier->time + BRIEF_CALLS > record.time;
    }
    if (joins) queue->tail -= 2;
    lp_track_push_own(stream->track,
                      lp_brief_event(record.time, LP_EVENT_DEPTH,
                                     lp_stream_stack(stream, record.small), record.large));
    return true;
}

/* Brief calls into several states are joined too, and count as the last one's. */
static bool push_entered(struct lp_stream *stream, uint64_t time, uint32_t key) {
    struct lp_queue *queue = &stream->track->lane.queues[LP_QUEUE_THREAD];
    struct lp_item *earlier =
        queue->tail - queue->head >= 3 ? lp_queue_at(queue, queue->tail - 3) : NULL;
    if (earlier && earlier->kind == LP_ITEM_IN_VM && earlier->time + BRIEF_CALLS > time)
        earlier->global = key;
    else
        lp_track_push_own(stream->track,
                          (struct lp_item){time, .kind = LP_ITEM_IN_VM, .global = key});
    return true;
}

/* What the thread ran when it was attached to may be parked from now on. */
static bool read_first_switch(struct lp_stream *stream, struct short_record record) {
    struct lp_track *track = stream->track;
    track->found.count = 0;
    if (track->slot) track->slot->found_state = 0;
    track->hooks_switches = record.small == LP_STATE_HOOKED_SWITCH;
    track->hides_switches = !track->hooks_switches;
    return track->hooks_switches || push(stream, record, LP_ITEM_HIDDEN_SWITCH, 0);
}

static bool read_state(struct lp_stream *stream, struct short_record record) {
    uint32_t key = lp_global_key(record.large);
    if (record.small == LP_STATE_ENTERED) return push_entered(stream, record.time, key);
    struct lp_watched_heap *heap = lp_heap_find(stream->track->image, key);
    uint64_t settled = lp_heap_settled(heap);
    if (heap && record.small == LP_STATE_CLOSED)
        heap->visits = (struct lp_heap_visits){.is_closed = true};
    if (heap && record.small == LP_STATE_CLOSING) heap->visits.is_closing = true;
    if (record.small == LP_STATE_CLOSING) return true;
    if (record.small == LP_STATE_INHERITED) return push(stream, record, LP_ITEM_INHERITED, 0);
    if (record.small == LP_STATE_EXISTS) return push(stream, record, LP_ITEM_EXISTS, 0);
    if (record.small == LP_STATE_HOOKED_SWITCH || record.small == LP_STATE_HIDDEN_SWITCH)
        return read_first_switch(stream, record);
    if (record.small >= LP_STATE_NEWS) return false;
    lp_track_push_own(stream->track,
                      (struct lp_item){record.time, key,
                                       record.small == LP_STATE_CLOSED ? LP_ITEM_STATE_CLOSED
                                                                       : LP_ITEM_CENSUS_END,
                                       0, (uint32_t)(settled >> 32), (uint32_t)settled});
    return true;
}

LP_INLINE bool push_zone(struct lp_stream *stream, struct short_record record,
                         enum lp_item_kind kind) {
    lp_track_push_own(stream->track,
                      (struct lp_item){record.time, lp_short_stamp(record.stamp), kind,
                                       record.large & 0xff,
                                       lp_stream_id(stream, record.small, LP_LONG_LABEL),
                                       lp_stream_stack(stream, record.large >> 8)});
    return true;
}

static bool read_zone(struct lp_stream *stream, struct short_record record) {
    return push_zone(stream, record, LP_ITEM_ZONE);
}

static bool read_zone_end(struct lp_stream *stream, struct short_record record) {
    return push_zone(stream, record, LP_ITEM_ZONE_END);
}

LP_INLINE bool read_short(struct lp_stream *stream, uint64_t time, struct lp_record record) {
    struct short_record parts = {time, record.stamp, lp_word_large(record.word),
                                 lp_word_small(record.word)};
    switch (lp_word_kind(record.word)) {
#define LP_SHORT(name, reader)                                                                     \
    case LP_RECORD_##name:                                                                         \
        return read_##reader(stream, parts);
#define LP_BARE LP_SHORT
#include "src/wire/records.def"
    default: return false;
    }
}

/* Long records */

static bool lp_read_start(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_start *start = payload.bytes;
    struct lp_watched_heap *heap = lp_heap_add(stream->track->image, start->state, start->global);
    if (heap) heap->visits.state = start->state & LP_ADDRESS_MASK;
    lp_track_push_own(stream->track,
                      (struct lp_item){payload.time, start->state & LP_ADDRESS_MASK, LP_ITEM_START,
                                       0, lp_stream_stack(stream, start->body),
                                       lp_global_key(start->global)});
    return true;
}

static bool lp_read_event(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_event *record = payload.bytes;
    const struct lp_timebase *timebase = &stream->intake->timebase;
    if (record->kind >= LP_EVENT_COUNT || !lp_event_has(record->kind, LP_DIRECT)) return false;
    struct lp_event event = {payload.time, record->kind,
                             .stack = lp_stream_stack(stream, record->stack),
                             .value = record->value, .extra = record->extra};
    if (lp_event_has(event.kind, LP_TEXT)) event.text = (const char *)(record + 1);
    if (lp_event_has(event.kind, LP_LENGTH)) {
        if (!lp_is_possible_stamp(timebase, record->value)) return false;
        event.value = event.time - LP_MIN(lp_time_of_stamp(timebase, record->value), event.time);
    }
    lp_track_push_own(stream->track, lp_event_item(event));
    return true;
}

static bool lp_read_exit(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_exit *record = payload.bytes;
    struct lp_track *track = stream->track;
    lp_track_set_name(track, payload.time, (const char *)(record + 1));
    if (track->source != LP_FROM_PERF) lp_ledger_usage(&track->ledger, payload.time, record->usage);
    track->has_exited = true;
    track->task.next_poll = 0;
    return true;
}

static bool lp_read_launch(struct lp_stream *stream, struct lp_payload payload) {
    lp_unreached_read_launch(stream->shared->unreached, stream->track, payload.time, payload.bytes);
    return true;
}

void lp_open_gap(struct lp_stream *stream, uint64_t stamp) {
    if (!stamp || stamp == stream->gap_stamp) return;
    stream->gap_stamp = stamp;
    lp_track_push_own(stream->track,
                      (struct lp_item){lp_time_of_stamp(&stream->intake->timebase, stamp),
                                       .kind = LP_ITEM_GAP, .small = 1});
}

static bool lp_read_lost(struct lp_stream *stream, struct lp_payload payload) {
    lp_open_gap(stream, ((const struct lp_long_lost *)payload.bytes)->begin_stamp);
    lp_track_push_own(stream->track, (struct lp_item){payload.time, .kind = LP_ITEM_GAP});
    return true;
}

static bool read_long(struct lp_stream *stream, unsigned type, struct lp_payload shared) {
    static lp_payload_reader *const readers[LP_LONG_TYPES] = {
#define LP_LONG(name, reader) [LP_LONG_##name] = lp_read_##reader,
#include "src/wire/records.def"
    };
    static _Alignas(16) char copy[LP_CHUNK_CAPACITY + PAYLOAD_PADDING];
    if (!type || type >= LP_LONG_TYPES) return false;
    memset(mempcpy(copy, shared.bytes, shared.size), 0, PAYLOAD_PADDING);
    return readers[type](stream, (struct lp_payload){shared.time, copy, shared.size});
}

/* Descriptions have a stamp of 0. */
static bool is_possible_record(const struct lp_timebase *timebase, struct lp_record record) {
    return record.stamp ? lp_is_possible_stamp(timebase, record.stamp)
                        : lp_word_kind(record.word) == LP_RECORD_LONG;
}

/* Returns whether the record has gone into the fold. */
LP_INLINE bool fold(struct lp_stream *stream, uint64_t time, uint64_t word) {
    struct lp_track *track = stream->track;
    if (lp_word_kind(word) == LP_RECORD_RESUME) {
        lp_fold_resume(&stream->fold, track, time, lp_word_large(word));
    } else if (lp_word_kind(word) != LP_RECORD_YIELD ||
               !lp_fold_yield(&stream->fold, time, lp_word_large(word),
                              lp_stream_stack(stream, lp_word_small(word)))) {
        lp_fold_flush(&stream->fold, track);
        return false;
    }
    if (track->source != LP_FROM_PERF) lp_ledger_activity(&track->ledger, time);
    return true;
}

bool lp_read_records(struct lp_stream *stream, const struct lp_chunk *chunk, uint32_t used) {
    const struct lp_queue *queue = &stream->track->lane.queues[LP_QUEUE_THREAD];
    bool folds = stream->intake->is_behind || queue->tail - queue->head > LP_BACKLOG;
    const struct lp_timebase *timebase = &stream->intake->timebase;
    uint32_t at = stream->offset;
    if (used > LP_CHUNK_CAPACITY || used % sizeof(struct lp_record)) return false;
    while (at < used) {
        const volatile struct lp_record *shared = (const void *)(chunk->data + at);
        struct lp_record record = {shared->stamp, shared->word};
        uint64_t time, size = lp_word_large(record.word);
        if (lp_is_recent_stamp(timebase, record.stamp))
            time = lp_time_of_recent_stamp(timebase, record.stamp);
        else if (is_possible_record(timebase, record))
            time = lp_time_of_stamp(timebase, record.stamp);
        else
            return false;
        at += sizeof record;
        if (folds && fold(stream, time, record.word)) continue;
        if (lp_word_kind(record.word) != LP_RECORD_LONG) {
            if (!read_short(stream, time, record)) return false;
        } else if (lp_record_padded(size) <= used - at &&
                   read_long(stream, lp_word_small(record.word),
                             (struct lp_payload){time, chunk->data + at, size})) {
            at += (uint32_t)lp_record_padded(size);
        } else {
            return false;
        }
    }
    stream->offset = at;
    return true;
}
