/* annotations.c: the counters, frames, log lines and names that a program gives, and its GPU's
 * zones. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/collect/internal.h"

#define MAX_LABELS 65536
#define GIVEN_NAME 0x80000000u /* in a function's shape, beside the name */

uint32_t lp_label_of(struct lp_collector *collector, const char *text) {
    char cut[LP_MAX_LABEL];
    snprintf(cut, sizeof cut, "%s", text[0] ? text : "(no name)");
    uint64_t key = lp_hash_text(0, cut);
    uint32_t label = lp_map_get(&collector->labels, key);
    if (label) return label;
    if (collector->labels.count == MAX_LABELS) {
        lp_warn_misuse(collector, LP_TOO_MANY_LABELS, 0);
        return lp_namer_remark(&collector->namer, "(other names)");
    }
    if ((label = lp_namer_remark(&collector->namer, cut)))
        lp_map_put(&collector->labels, key, label);
    return label;
}

static uint32_t gpu_path(struct lp_collector *collector, const char *name, const char *end) {
    uint32_t path = 0;
    for (; name < end; name += strlen(name) + 1) {
        uint32_t plain = lp_label_of(collector, name);
        struct lp_function label = *lp_function_of(collector->names, plain);
        label.shape = 1;
        path =
            lp_names_stack(collector->names, path, lp_names_function(collector->names, label), 0);
    }
    return path;
}

void lp_read_annotation(struct lp_collector *collector, struct lp_track *track, uint64_t time,
                        unsigned type, const void *payload, size_t size) {
    const struct lp_long_value *value = payload;
    const struct lp_long_source *name = payload;
    const struct lp_long_gpu_zone *gpu = payload;
    struct lp_item item = {time};
    if (type == LP_LONG_COUNT || type == LP_LONG_GAUGE) {
        uint64_t bits = lp_gauge_bits(value->value);
        item = (struct lp_item){time,
                                bits >> 32,
                                type == LP_LONG_COUNT ? LP_ITEM_COUNT : LP_ITEM_GAUGE,
                                0,
                                lp_stream_id(&track->stream, value->label, LP_LONG_LABEL),
                                (uint32_t)bits};
    } else if (type == LP_LONG_NAME || type == LP_LONG_THREAD_NAME) {
        item = (struct lp_item){time, 0, LP_ITEM_GIVEN_NAME, type == LP_LONG_THREAD_NAME,
                                lp_stream_id(&track->stream, name->place, LP_LONG_LABEL)};
    } else if (type == LP_LONG_GAME_FRAME) {
        item.kind = LP_ITEM_GAME_FRAME;
    } else if (type == LP_LONG_LOG) {
        item =
            (struct lp_item){time, (uintptr_t)lp_must(strndup(payload, LP_MAX_LOG)), LP_ITEM_LOG};
    } else if (type == LP_LONG_GPU_ZONE) {
        item = (struct lp_item){
            time, (uintptr_t)memcpy(lp_alloc(sizeof *gpu), gpu, sizeof *gpu), LP_ITEM_GPU_ZONE,
            .stack = gpu_path(collector, (const char *)(gpu + 1), (const char *)payload + size)};
    }
    lp_queue_push(&track->queues[LP_QUEUE_THREAD], item);
    if (track->source != LP_FROM_PERF) lp_ledger_activity(&track->ledger, time);
}

/* Counters of one name are one, across threads and processes. */
static struct lp_event gauge_event(struct lp_collector *collector, const struct lp_item *item) {
    const struct lp_model *model = lp_recorder_model(collector->recorder);
    uint32_t label = lp_names_stack(collector->names, 0, item->stack, 0);
    uint32_t known = item->kind == LP_ITEM_COUNT ? lp_map_get(&model->gauge_index, label) : 0;
    double value = lp_gauge_value((uint64_t)item->address << 32 | item->global);
    if (known) value += model->gauges.items[known - 1].value;
    if (!isfinite(value)) lp_warn_misuse(collector, LP_NOT_A_NUMBER, item->stack);
    if (!isfinite(value) || !item->stack) return (struct lp_event){0};
    return (struct lp_event){.kind = LP_EVENT_GAUGE, .stack = label, .value = lp_gauge_bits(value)};
}

static struct lp_event name_event(struct lp_collector *collector, struct lp_track *track,
                                  const struct lp_item *item) {
    const struct lp_model *model = lp_recorder_model(collector->recorder);
    struct lp_names *names = collector->names;
    uint32_t top = model->threads.items[track->handle].top;
    uint32_t name = lp_function_of(names, item->stack)->name;
    if (item->small || !top) {
        track->is_named = name;
        return (struct lp_event){.kind = LP_EVENT_THREAD_NAME,
                                 .text = name ? lp_text_of(names, name) : track->name};
    }
    struct lp_function body =
        *lp_function_of(names, lp_frame_of(names, model->coroutines.items[top].body)->function);
    body.name = name;
    body.shape = GIVEN_NAME | name;
    return (struct lp_event){
        .kind = LP_EVENT_COROUTINE_NAME,
        .coroutine = top,
        .stack = name ? lp_names_stack(names, 0, lp_names_function(names, body), 0) : 0};
}

/* A process's first mark only begins a frame. */
static struct lp_event frame_event(const struct lp_track *track, uint64_t time) {
    struct lp_process_image *image = track->merging_image;
    if (!image) return (struct lp_event){0};
    uint64_t last = image->frame_mark;
    image->frame_mark = time + 1;
    image->frame_thread = track->handle;
    return (struct lp_event){.kind = last ? LP_EVENT_GAME_FRAME : LP_EVENT_NONE,
                             .value = time + 1 - last};
}

void lp_game_frame_abandon(const struct lp_track *track) {
    struct lp_process_image *image = track->merging_image;
    if (image && image->frame_thread == track->handle) image->frame_mark = 0;
}

static struct lp_event gpu_event(const struct lp_collector *collector, const struct lp_item *item) {
    const struct lp_long_gpu_zone *zone = lp_item_data(item);
    uint64_t length = zone->end > zone->begin ? zone->end - zone->begin : 0;
    uint64_t begin = lp_time_of_monotonic(&collector->timebase, zone->begin);
    uint64_t ago = item->time > begin ? item->time - begin : 0; /* the two clocks may drift */
    return (struct lp_event){.kind = LP_EVENT_GPU_ZONE,
                             .stack = item->stack,
                             .value = LP_MAX(ago, length),
                             .extra = length};
}

void lp_merge_annotation(struct lp_collector *collector, struct lp_track *track,
                         const struct lp_item *item) {
    const struct lp_model *model = lp_recorder_model(collector->recorder);
    struct lp_event event;
    if (item->kind == LP_ITEM_GIVEN_NAME)
        event = name_event(collector, track, item);
    else if (item->kind == LP_ITEM_GAME_FRAME)
        event = frame_event(track, item->time);
    else if (item->kind == LP_ITEM_GPU_ZONE)
        event = gpu_event(collector, item);
    else if (item->kind == LP_ITEM_LOG)
        event = (struct lp_event){.kind = LP_EVENT_LOG,
                                  .coroutine = model->threads.items[track->handle].top,
                                  .text = lp_item_data(item)};
    else
        event = gauge_event(collector, item);
    event.time = item->time;
    event.thread = track->handle;
    if (event.kind) lp_recorder_put(collector->recorder, &event);
    if (item->kind >= LP_ITEM_LOG) free(lp_item_data(item));
}
