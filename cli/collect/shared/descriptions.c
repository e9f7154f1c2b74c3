/* descriptions.c: the records that describe stacks and runtimes. A payload is a private copy,
 * followed by zeros. */
#include <string.h>

#include "cli/collect/internal.h"

static void set_place(struct lp_collector *collector, struct lp_stream *stream, uint32_t place,
                      unsigned type, uint32_t id) {
    if (!place || place >= LP_CACHE_PLACES) return;
    lp_target_release(&collector->targets, lp_stream_id(stream, place, LP_LONG_TARGET));
    if (!stream->places) stream->places = lp_alloc(LP_CACHE_PLACES * sizeof *stream->places);
    stream->places[place] = (struct lp_described){id, type};
}

static void read_function(struct lp_collector *collector, struct lp_track *track,
                          const struct lp_long_function *record) {
    struct lp_namer *namer = &collector->namer;
    struct lp_whereabouts where = {track->may_read ? track->pid : 0, track->image->folder};
    struct lp_loaded_function loaded = {record->defined, record->last_defined, record->shape,
                                        (const struct lp_clue *)(record + 1),
                                        LP_MIN(record->clue_count, LP_MAX_CLUES)};
    uint32_t chunk = lp_stream_id(&track->stream, record->source, LP_LONG_SOURCE);
    uint32_t function = record->source ? lp_namer_lua_function(namer, where, chunk, loaded)
                                       : lp_namer_c_function(namer, (const char *)(record + 1));
    set_place(collector, &track->stream, record->place, LP_LONG_FUNCTION, function);
}

static void read_frame(struct lp_collector *collector, struct lp_stream *stream,
                       const struct lp_long_frame *record) {
    uint32_t function = record->function ? lp_stream_id(stream, record->function, LP_LONG_FUNCTION)
                                         : lp_namer_gap(&collector->namer);
    function = lp_namer_called_as(&collector->namer, function, (const char *)(record + 1));
    if (stream->frames.count < LP_MAX_FRAMES)
        *LP_APPEND(stream->frames) =
            (struct lp_frame){.function = function, .line = LP_MAX(record->line, 0)};
}

static void read_stack_end(struct lp_collector *collector, struct lp_stream *stream,
                           const struct lp_long_stack_end *record) {
    uint32_t stack = lp_stream_id(stream, record->caller, LP_LONG_STACK_END);
    while (stream->frames.count) {
        struct lp_frame frame = stream->frames.items[--stream->frames.count];
        stack = lp_names_stack(collector->names, stack, frame.function, frame.line);
    }
    set_place(collector, stream, record->place, LP_LONG_STACK_END, stack);
    if (record->counted_from)
        lp_counts_assign(collector, stream, record->place, record->counted_from - 1, stack);
}

static void read_runtime(struct lp_collector *collector, struct lp_process_image *image,
                         const struct lp_long_runtime *record) {
    const char *version = (const char *)(record + 1), *file = strchr(version, '\0') + 1;
    const char *declined = strchr(file, '\0') + 1;
    if (record->number >= LP_MAX_RUNTIMES || record->family >= LP_LUA_FAMILIES) return;
    image->runtimes[record->number] = (struct lp_remote_runtime){
        lp_lua_stock_layout(record->family, record->release), record->loads_address,
        .is_hooked = record->route != LP_ROUTE_NONE};
    char *text = lp_format("%.*s\n%s", (int)strcspn(version, "\n"), version, file);
    lp_record_fact(collector, (struct lp_event){.kind = LP_EVENT_RUNTIME,
                                                .value = (uint32_t)image->pid,
                                                .extra = record->route,
                                                .text = text});
    free(text);
    if (record->route == LP_ROUTE_NONE)
        lp_collector_warn(collector,
                          "%s in %s is not hooked, because %s. Its coroutines are missing. Linking "
                          "the program to a shared PUC Lua needs no patch; `luaprof doctor` tells "
                          "more.",
                          version, file, declined);
}

void lp_read_description(struct lp_collector *collector, struct lp_track *track, unsigned type,
                         const void *payload) {
    struct lp_stream *stream = &track->stream;
    const struct lp_long_source *source = payload;
    const struct lp_long_notice *notice = payload;
    switch (type) {
    case LP_LONG_SOURCE:
        set_place(collector, stream, source->place, type,
                  lp_names_text(collector->names, (const char *)(source + 1)));
        break;
    case LP_LONG_TARGET:
        if (source->place && source->place < LP_CACHE_PLACES)
            set_place(collector, stream, source->place, type,
                      lp_target_add(&collector->targets, (const char *)(source + 1)));
        break;
    case LP_LONG_LABEL:
        set_place(collector, stream, source->place, type,
                  lp_label_of(collector, (const char *)(source + 1)));
        break;
    case LP_LONG_FUNCTION: read_function(collector, track, payload); break;
    case LP_LONG_STACK_BEGIN: stream->frames.count = 0; break;
    case LP_LONG_FRAME: read_frame(collector, stream, payload); break;
    case LP_LONG_STACK_END: read_stack_end(collector, stream, payload); break;
    case LP_LONG_RUNTIME: read_runtime(collector, track->image, payload); break;
    case LP_LONG_NOTICE:
        if (notice->notice < LP_NOTICE_COUNT)
            lp_warn_notice(collector, track->image, notice->notice);
        break;
    default: break;
    }
}
