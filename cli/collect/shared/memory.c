#include "cli/collect/shared/memory.h"

#define ANNOUNCE_AFTER (5 * LP_MS)
#define MOST_BYTES (UINT64_C(1) << 46)

/* Work that no Lua frame asked for is the host's. */
static uint32_t stack_of(struct lp_stream *stream, uint16_t place, bool is_outside_lua) {
    uint32_t stack = lp_stream_stack(stream, place);
    if (stack) return stack;
    return lp_names_remark(stream->intake->lanes.names, 0,
                           is_outside_lua ? LP_OUTSIDE_LUA : "(stack not read)");
}

static uint32_t heap_number(struct lp_stream *stream, uint64_t tagged) {
    struct lp_process_image *image = stream->track->image;
    const struct lp_watched_heap *heap = lp_heap_add(image, tagged, tagged & LP_ADDRESS_MASK);
    return heap ? (uint32_t)(heap - image->heaps.items) + 1 : 0;
}

static void push_pause(struct lp_stream *stream, uint64_t time, enum lp_event_kind kind,
                       uint32_t stack, bool is_abandoned) {
    lp_track_push(stream->track, LP_QUEUE_PAUSES, lp_brief_event(time, kind, stack, is_abandoned));
}

static void abandon_announced(struct lp_stream *stream, uint64_t time) {
    if (stream->announced_pause) push_pause(stream, time, LP_EVENT_PAUSE_END, 0, true);
    stream->announced_pause = 0;
}

void lp_pause_watch(struct lp_stream *stream, uint64_t stamp) {
    const struct lp_intake *intake = stream->intake;
    if (stamp == stream->announced_pause) return;
    uint64_t begin = stamp ? lp_time_of_stamp(&intake->timebase, stamp) : intake->now;
    abandon_announced(stream, LP_MIN(begin, intake->now));
    if (stamp <= stream->ended_pause || begin + ANNOUNCE_AFTER > intake->now) return;
    stream->announced_pause = stamp;
    push_pause(stream, begin, LP_EVENT_PAUSE, 0, false);
}

static void read_pause(struct lp_stream *stream, uint64_t begin_stamp, uint64_t end,
                       uint32_t stack) {
    if (begin_stamp != stream->announced_pause) {
        uint64_t begin = LP_MIN(lp_time_of_stamp(&stream->intake->timebase, begin_stamp), end);
        abandon_announced(stream, begin);
        push_pause(stream, begin, LP_EVENT_PAUSE, 0, false);
    }
    push_pause(stream, end, LP_EVENT_PAUSE_END, stack, false);
    stream->announced_pause = 0;
    stream->ended_pause = begin_stamp;
}

bool lp_read_collector(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_collector *record = payload.bytes;
    const struct lp_timebase *timebase = &stream->intake->timebase;
    if ((record->begin_stamp && !lp_is_possible_stamp(timebase, record->begin_stamp)) ||
        record->brief > LP_STAMP_SLACK || record->longest > record->brief ||
        record->bytes > MOST_BYTES)
        return false;
    uint32_t stack = stack_of(stream, record->stack, record->is_outside_lua);
    if (record->begin_stamp) read_pause(stream, record->begin_stamp, payload.time, stack);
    if (record->brief)
        lp_track_push_own(stream->track,
                          lp_event_item((struct lp_event){
                              payload.time, LP_EVENT_STEPS, .stack = stack,
                              .value = (uint64_t)((double)record->brief * timebase->rate),
                              .extra = (uint64_t)((double)record->longest * timebase->rate)}));
    if (record->cycles)
        lp_track_push_own(stream->track,
                          (struct lp_item){payload.time, record->bytes, LP_ITEM_COLLECTION,
                                           record->flags, record->cycles,
                                           heap_number(stream, record->global)});
    return true;
}

bool lp_read_block(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_block *block = payload.bytes;
    if ((block->bytes | block->size | block->old_size) > MOST_BYTES) return false;
    struct lp_block_news *news = lp_alloc(sizeof *news);
    news->block = *block;
    if (block->bytes) {
        news->stack = stack_of(stream, block->stack, block->flags & LP_BLOCK_OUTSIDE_LUA);
        news->heap = heap_number(stream, block->global);
    }
    lp_track_push_own(stream->track,
                      (struct lp_item){payload.time, (uintptr_t)news, .kind = LP_ITEM_BLOCK});
    return true;
}
