#include "cli/collect/shared/names.h"

#include <stdio.h>

#include "cli/collect/queue/news.h"
#include "src/base/text.h"
#include "src/report/lens.h"

bool lp_read_failure(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_failure *failure = payload.bytes;
    if (failure->form >= LP_ERROR_FORMS) return false;
    struct lp_failure_news *news = lp_alloc(sizeof *news);
    news->failure = *failure;
    news->stack = lp_stream_stack(stream, failure->stack);
    strncpy(news->text, (const char *)(failure + 1), LP_MAX_MESSAGE - 1);
    if (failure->is_cut) memcpy(lp_drop_cut_character(news->text), LP_CUT_MARK, sizeof LP_CUT_MARK);
    lp_track_push_own(stream->track,
                      (struct lp_item){payload.time, (uintptr_t)news, .kind = LP_ITEM_FAILURE});
    return true;
}

static void name_by_chunk(struct lp_vm_news *news, const char *chunk, int32_t defined) {
    news->naming = chunk[0] == '@' && !lp_is_installed(chunk + 1) ? LP_BY_LOADING : LP_BY_LIBRARY;
    snprintf(news->name, sizeof news->name, defined > 0 ? "%.44s, line %d" : "%.60s",
             chunk[0] == '@' ? lp_short_file(chunk + 1) : chunk + 1, defined);
}

bool lp_read_script(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_script *script = payload.bytes;
    const char *chunk = (const char *)(script + 1);
    struct lp_process_image *image = stream->track->image;
    struct lp_watched_heap *heap =
        lp_heap_add(image, script->global, script->global & LP_ADDRESS_MASK);
    bool is_service = script->defined == LP_SCRIPT_IS_SERVICE;
    if (!heap || (!is_service && chunk[0] != '@' && chunk[0] != '=')) return true;
    struct lp_vm_news *news = lp_alloc(sizeof *news);
    *news = (struct lp_vm_news){lp_global_key(heap->address),
                                (uint32_t)(heap - image->heaps.items) + 1, LP_BY_HOST, true};
    if (is_service)
        snprintf(news->name, sizeof news->name, "%.60s", chunk);
    else
        name_by_chunk(news, chunk, script->defined);
    lp_track_push_own(stream->track,
                      (struct lp_item){payload.time, (uintptr_t)news, .kind = LP_ITEM_VM});
    return true;
}

bool lp_read_handler(struct lp_stream *stream, struct lp_payload payload) {
    struct lp_lanes *lanes = &stream->intake->lanes;
    uint32_t label = lp_names_stack(lanes->names, 0, lp_label_of(&lanes->labels, payload.bytes), 0);
    lp_track_push_own(stream->track, lp_brief_event(payload.time, LP_EVENT_HANDLER, label, 0));
    return true;
}
