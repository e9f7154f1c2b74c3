#include "cli/collect/shared/annotations.h"

static bool read_value(struct lp_stream *stream, struct lp_payload payload,
                       enum lp_item_kind kind) {
    const struct lp_long_value *record = payload.bytes;
    uint64_t bits = lp_gauge_bits(record->value);
    uint32_t label = lp_stream_id(stream, record->label, LP_LONG_LABEL);
    lp_track_push_own(stream->track,
                      (struct lp_item){payload.time, bits >> 32, kind, 0, label, (uint32_t)bits});
    return true;
}

bool lp_read_count(struct lp_stream *stream, struct lp_payload payload) {
    return read_value(stream, payload, LP_ITEM_COUNT);
}

bool lp_read_gauge(struct lp_stream *stream, struct lp_payload payload) {
    return read_value(stream, payload, LP_ITEM_GAUGE);
}

static bool read_name(struct lp_stream *stream, struct lp_payload payload, bool is_threads) {
    const struct lp_long_source *record = payload.bytes;
    uint32_t label = lp_stream_id(stream, record->place, LP_LONG_LABEL);
    lp_track_push_own(stream->track,
                      (struct lp_item){payload.time, 0, LP_ITEM_GIVEN_NAME, is_threads, label});
    return true;
}

bool lp_read_name(struct lp_stream *stream, struct lp_payload payload) {
    return read_name(stream, payload, false);
}

bool lp_read_thread_name(struct lp_stream *stream, struct lp_payload payload) {
    return read_name(stream, payload, true);
}

bool lp_read_game_frame(struct lp_stream *stream, struct lp_payload payload) {
    lp_track_push_own(stream->track, (struct lp_item){payload.time, .kind = LP_ITEM_GAME_FRAME});
    return true;
}

static uint32_t gpu_path(struct lp_lanes *lanes, const char *name, const char *end) {
    uint32_t path = 0;
    for (; name < end; name += strlen(name) + 1) {
        uint32_t plain = lp_label_of(&lanes->labels, name);
        struct lp_function label = *lp_function_of(lanes->names, plain);
        label.shape = 1;
        path = lp_names_stack(lanes->names, path, lp_names_function(lanes->names, label), 0);
    }
    return path;
}

bool lp_read_gpu_zone(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_gpu_zone *zone = payload.bytes;
    uint32_t path = gpu_path(&stream->intake->lanes, (const char *)(zone + 1),
                             (const char *)payload.bytes + payload.size);
    uint64_t length = zone->end - LP_MIN(zone->begin, zone->end);
    uint64_t begin = lp_time_of_monotonic(&stream->intake->timebase, zone->begin);
    uint64_t ago = payload.time - LP_MIN(begin, payload.time); /* the two clocks may drift */
    lp_track_push_own(stream->track, lp_event_item((struct lp_event){
                                         payload.time, LP_EVENT_GPU_ZONE, .stack = path,
                                         .value = LP_MAX(ago, length), .extra = length}));
    return true;
}
