#include "cli/collect/shared/descriptions.h"

#include <string.h>

#include "cli/collect/shared/counts.h"

static void set_place(struct lp_stream *stream, uint32_t place, unsigned type, uint32_t id) {
    if (!place || place >= LP_CACHE_PLACES) return;
    lp_target_release(&stream->intake->lanes.targets, lp_stream_id(stream, place, LP_LONG_TARGET));
    if (!stream->places) stream->places = lp_alloc(LP_CACHE_PLACES * sizeof *stream->places);
    stream->places[place] = (struct lp_described){id, type};
}

bool lp_read_source(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_source *record = payload.bytes;
    set_place(stream, record->place, LP_LONG_SOURCE,
              lp_names_text(stream->intake->lanes.names, (const char *)(record + 1)));
    return true;
}

bool lp_read_target(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_source *record = payload.bytes;
    if (record->place && record->place < LP_CACHE_PLACES)
        set_place(stream, record->place, LP_LONG_TARGET,
                  lp_target_add(&stream->intake->lanes.targets, (const char *)(record + 1)));
    return true;
}

bool lp_read_label(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_source *record = payload.bytes;
    set_place(stream, record->place, LP_LONG_LABEL,
              lp_label_of(&stream->intake->lanes.labels, (const char *)(record + 1)));
    return true;
}

bool lp_read_function(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_function *record = payload.bytes;
    const struct lp_track *track = stream->track;
    struct lp_namer *namer = &stream->intake->namer;
    struct lp_whereabouts where = {track->may_read ? track->pid : 0, track->image->folder};
    struct lp_loaded_function loaded = {record->defined, record->last_defined, record->shape,
                                        (const struct lp_clue *)(record + 1),
                                        LP_MIN(record->clue_count, LP_MAX_CLUES)};
    uint32_t chunk = lp_stream_id(stream, record->source, LP_LONG_SOURCE);
    uint32_t function = record->source ? lp_namer_lua_function(namer, where, chunk, loaded)
                                       : lp_namer_c_function(namer, (const char *)(record + 1));
    set_place(stream, record->place, LP_LONG_FUNCTION, function);
    return true;
}

bool lp_read_stack_begin(struct lp_stream *stream, struct lp_payload payload) {
    (void)payload;
    stream->frames.count = 0;
    return true;
}

bool lp_read_frame(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_frame *record = payload.bytes;
    uint32_t function = record->function ? lp_stream_id(stream, record->function, LP_LONG_FUNCTION)
                                         : lp_namer_gap(&stream->intake->namer);
    function = lp_namer_called_as(&stream->intake->namer, function, (const char *)(record + 1));
    if (stream->frames.count < LP_MAX_FRAMES)
        *LP_APPEND(stream->frames) =
            (struct lp_frame){.function = function, .line = LP_MAX(record->line, 0)};
    return true;
}

bool lp_read_stack_end(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_stack_end *record = payload.bytes;
    uint32_t stack = lp_stream_id(stream, record->caller, LP_LONG_STACK_END);
    while (stream->frames.count) {
        struct lp_frame frame = stream->frames.items[--stream->frames.count];
        stack = lp_names_stack(stream->intake->lanes.names, stack, frame.function, frame.line);
    }
    set_place(stream, record->place, LP_LONG_STACK_END, stack);
    if (record->counted_from) lp_counts_assign(stream, *record, stack);
    return true;
}

bool lp_read_runtime(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_runtime *record = payload.bytes;
    struct lp_process_image *image = stream->track->image;
    const char *version = (const char *)(record + 1), *file = strchr(version, '\0') + 1;
    const char *declined = strchr(file, '\0') + 1;
    if (record->number >= LP_MAX_RUNTIMES || record->family >= LP_LUA_FAMILIES) return true;
    image->runtimes[record->number] = (struct lp_remote_runtime){
        lp_lua_stock_layout(record->family, record->release), record->loads_address,
        .is_hooked =
            record->route != LP_ROUTE_NONE && !(record->misses_calls && stream->intake->root)};
    lp_tell_runtime(stream->intake, image->shared.pid, record->route, version, file);
    if (record->route == LP_ROUTE_NONE)
        lp_warn(stream->intake, "%s in %s is not hooked, because %s. Its coroutines are missing.%s",
                version, file, declined,
                record->family ? " Linking the program to a shared PUC Lua needs no patch; "
                                 "`luaprof doctor` tells more."
                               : "");
    return true;
}
