/* merge.c: records the queues of all threads as one stream, in order of time. */
#include <stdio.h>
#include <string.h>

#include "cli/collect/internal.h"

/* Nearer to a resume than this, a sample of another state may simply have come before it. */
#define SETTLED (LP_MS / 10)

struct cursor {
    uint64_t time; /* of the queue's first item */
    struct lp_track *track;
    struct lp_queue *queue;
};

static void put(struct lp_collector *collector, const struct lp_track *track, uint64_t time,
                struct lp_event event) {
    event.time = time;
    event.thread = track->handle;
    lp_recorder_put(collector->recorder, &event);
}

static void begin_thread(struct lp_collector *collector, struct lp_track *track, uint64_t time) {
    track->handle = collector->free_threads.count
                        ? collector->free_threads.items[--collector->free_threads.count]
                        : ++collector->thread_count;
    put(collector, track, time,
        (struct lp_event){
            .kind = LP_EVENT_THREAD, .value = (uint32_t)track->pid, .extra = (uint32_t)track->tid});
}

/* Coroutines end with the last thread of their image. Numbers go on across an exec. */
static void change_image(struct lp_collector *collector, struct lp_track *track,
                         struct lp_process_image *image, uint64_t time) {
    struct lp_process_image *old = track->merging_image;
    track->merging_image = image;
    if (image) image->coroutine_count = LP_MAX(image->coroutine_count, track->coroutine_count);
    if (!old) return;
    lp_zones_abandon(collector, track, time);
    if (lp_recorder_model(collector->recorder)->threads.items[track->handle].calls)
        put(collector, track, time, (struct lp_event){.kind = LP_EVENT_DEPTH});
    track->is_named = false;
    track->coroutine_count = old->coroutine_count;
    if (--old->references) return;
    lp_end_coroutines(collector, old, time);
    free(old->heaps.items);
    lp_map_free(&old->heap_numbers);
    lp_image_free(collector, old);
}

/* The kernel's queue holds what has not been merged, and so all of a call that begins now. */
static bool sleeps_in_call(const struct lp_track *track) {
    const struct lp_queue *own = &track->queues[LP_QUEUE_THREAD];
    const struct lp_queue *kernel = &track->queues[LP_QUEUE_KERNEL];
    uint64_t end = lp_queue_at(own, own->head)->time;
    for (size_t at = kernel->head; at != kernel->tail; at++) {
        const struct lp_item *item = lp_queue_at(kernel, at);
        if (item->time >= end) break;
        if (item->kind == LP_ITEM_CPU && item->small == LP_CPU_ASLEEP) return true;
    }
    return track->merging_cpu == LP_CPU_ASLEEP;
}

static void put_poll(struct lp_collector *collector, const struct lp_track *track,
                     const struct lp_item *item, enum lp_call call) {
    put(collector, track, item->time,
        (struct lp_event){.kind = LP_EVENT_POLL,
                          .stack = item->stack,
                          .value = lp_calls[call].kind,
                          .text = lp_calls[call].name});
}

static void put_wait(struct lp_collector *collector, struct lp_track *track,
                     const struct lp_item *item) {
    const struct lp_call_info *call = &lp_calls[item->small];
    char text[2 * LP_MAX_TARGET];
    if (item->address & LP_WAIT_IF_ASLEEP && !sleeps_in_call(track)) {
        track->queues[LP_QUEUE_THREAD].head++;
        if (item->address & LP_WAIT_ELSE_POLL) put_poll(collector, track, item, item->small);
    } else {
        const char *target = lp_target_text(&collector->targets, item->global);
        char *end = stpcpy(stpcpy(text, call->name), "\n");
        *(char *)mempcpy(end, target, strnlen(target, LP_MAX_TARGET)) = '\0';
        put(collector, track, item->time,
            (struct lp_event){.kind = LP_EVENT_WAIT,
                              .stack = item->stack,
                              .value = call->kind |
                                       (item->address & LP_WAIT_IS_INPUT ? LP_WAIT_ON_INPUT : 0),
                              .text = text});
    }
    lp_target_release(&collector->targets, item->global);
}

static void put_module(struct lp_collector *collector, const struct lp_track *track,
                       const struct lp_item *item) {
    struct lp_queued_module *module = lp_item_data(item);
    put(collector, track, item->time,
        (struct lp_event){.kind = LP_EVENT_MODULE, .value = module->length, .text = module->name});
    free(module);
}

static void put_heap(struct lp_collector *collector, const struct lp_track *track,
                     const struct lp_item *item) {
    char name[64];
    snprintf(name, sizeof name, "Lua heap %d/%u", track->pid, item->global);
    put(collector, track, item->time,
        (struct lp_event){.kind = LP_EVENT_COUNTER, .value = item->address, .text = name});
}

/* The coroutine whose CPU time a sample stands for. One that calls into a state that is no
 * coroutine, as a loop does for its callbacks, pays for that too. */
static uint32_t payer_of(const struct lp_collector *collector, const struct lp_track *track,
                         const struct lp_item *sample) {
    const struct lp_model *model = lp_recorder_model(collector->recorder);
    if (!track->merging_image || !sample->address) return 0;
    uint32_t own = lp_map_get(&track->merging_image->coroutines, sample->address);
    if (own || track->handle >= model->threads.count) return own;
    uint32_t top = model->threads.items[track->handle].top;
    return top && model->coroutines.items[top].slice_begin + SETTLED < sample->time ? top : 0;
}

/* A gap that begins just after a yield most likely hides more of that coroutine. */
static void doubt_last_coroutine(struct lp_collector *collector, const struct lp_track *track,
                                 uint64_t time) {
    const struct lp_model *model = lp_recorder_model(collector->recorder);
    if (!track->last_coroutine || track->last_coroutine >= model->coroutines.count) return;
    const struct lp_coroutine *last = &model->coroutines.items[track->last_coroutine];
    if (last->ordinal && last->pid == track->pid && last->state == LP_SUSPENDED &&
        last->since + SETTLED > time)
        lp_recorder_put(collector->recorder,
                        &(struct lp_event){time, LP_EVENT_ENTER, 0, last->handle, .value = 1});
}

static void put_thread_item(struct lp_collector *collector, struct lp_track *track,
                            const struct lp_item *item) {
    struct lp_event event = {.value = item->small, .stack = item->stack};
    switch (item->kind) {
    case LP_ITEM_CPU:
        track->merging_cpu = item->small;
        event.kind = LP_EVENT_CPU;
        break;
    case LP_ITEM_GAP:
        lp_game_frame_abandon(track);
        if (item->small) doubt_last_coroutine(collector, track, item->time);
        event.kind = LP_EVENT_GAP;
        break;
    case LP_ITEM_WAIT_END: event.kind = LP_EVENT_WAIT_END; break;
    case LP_ITEM_SAMPLE:
        event.kind = LP_EVENT_SAMPLE;
        event.coroutine = payer_of(collector, track, item);
        break;
    case LP_ITEM_COUNTED:
        event = (struct lp_event){.kind = LP_EVENT_THREAD_INSTRUCTIONS, .value = item->address};
        break;
    case LP_ITEM_DEPTH:
        event =
            (struct lp_event){.kind = LP_EVENT_DEPTH, .stack = item->stack, .value = item->address};
        break;
    case LP_ITEM_POLL: put_poll(collector, track, item, item->address); return;
    case LP_ITEM_FOUND_THREAD: event.kind = LP_EVENT_UNDER_WAY; break;
    case LP_ITEM_MODULE: put_module(collector, track, item); return;
    case LP_ITEM_HEAP: put_heap(collector, track, item); return;
    case LP_ITEM_WAIT: put_wait(collector, track, item); return;
    case LP_ITEM_NAME:
        if (!track->is_named)
            put(collector, track, item->time,
                (struct lp_event){.kind = LP_EVENT_THREAD_NAME, .text = lp_item_data(item)});
        free(lp_item_data(item));
        return;
    case LP_ITEM_IMAGE:
        change_image(collector, track, lp_item_data(item), item->time);
        event = (struct lp_event){.kind = LP_EVENT_GAP}; /* a gap ends with its image */
        break;
    case LP_ITEM_END:
        change_image(collector, track, NULL, item->time);
        *LP_APPEND(collector->free_threads) = track->handle;
        track->ended = true;
        event = (struct lp_event){.kind = LP_EVENT_THREAD_END, .value = !track->has_exited};
        break;
    default: return;
    }
    put(collector, track, item->time, event);
}

static inline void put_item(struct lp_collector *collector, struct lp_track *track,
                            const struct lp_item *item) {
    unsigned kind = item->kind;
    if (collector->zones.count && (kind == LP_ITEM_YIELD || kind == LP_ITEM_SAMPLE))
        lp_zones_see(collector, track, item);
    if (kind >= LP_ITEM_START && kind <= LP_ITEM_STATE_CLOSED) {
        if (!track->merging_image) return;
        uint32_t handle = lp_map_get(&track->merging_image->coroutines, item->address);
        track->last_coroutine = handle;
        if (handle && (kind == LP_ITEM_RESUME || kind == LP_ITEM_YIELD))
            lp_merge_known_switch(collector, track, item, handle);
        else
            lp_merge_coroutine_item(collector, track, item, handle);
    } else if (kind > LP_ITEM_CAUGHT) {
        lp_merge_annotation(collector, track, item);
    } else if (kind >= LP_ITEM_ZONE) {
        lp_merge_zone_item(collector, track, item);
    } else {
        put_thread_item(collector, track, item);
    }
}

/* Records a resume together with the next item of its queue, if that is its yield and is due. */
static inline bool put_slice(struct lp_collector *collector, struct cursor cursor,
                             const struct lp_item *resume, uint64_t until) {
    if (resume->kind != LP_ITEM_RESUME || cursor.queue->head == cursor.queue->tail) return false;
    const struct lp_item *next = lp_queue_at(cursor.queue, cursor.queue->head);
    const struct lp_process_image *image = cursor.track->merging_image;
    if (next->kind != LP_ITEM_YIELD || next->address != resume->address || next->time > until ||
        next->time < resume->time || collector->zones.count || !image)
        return false;
    uint32_t handle = lp_map_get(&image->coroutines, resume->address);
    if (!handle) return false;
    cursor.queue->head++;
    cursor.track->last_coroutine = handle;
    collector->merged = next->time;
    collector->coroutines.items[handle].is_unhooked = false;
    lp_recorder_slice(collector->recorder,
                      &(struct lp_whole_slice){resume->time, next->time, cursor.track->handle,
                                               handle, next->stack});
    return true;
}

/* Takes items up to `until` from one queue, and returns how many. */
static size_t take_run(struct lp_collector *collector, struct cursor cursor, uint64_t until,
                       size_t most) {
    struct lp_queue *queue = cursor.queue;
    size_t count = 0;
    if (!cursor.track->handle)
        begin_thread(collector, cursor.track, LP_MAX(cursor.time, collector->merged));
    while (queue->head != queue->tail && count < most) {
        struct lp_item *item = lp_queue_at(queue, queue->head);
        if (item->time > until) break;
        queue->head++;
        count++;
        if (item->time < collector->merged) {
            collector->late++;
            item->time = collector->merged;
        }
        collector->merged = item->time;
        if (count < most && put_slice(collector, cursor, item, until))
            count++;
        else
            put_item(collector, cursor.track, item);
    }
    return count;
}

static void sift_down(struct cursor *heap, size_t count, size_t at) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && heap[child + 1].time < heap[child].time) child++;
        if (heap[at].time <= heap[child].time) return;
        struct cursor swap = heap[at];
        heap[at] = heap[child];
        heap[child] = swap;
    }
}

static bool is_due(struct cursor *cursor, uint64_t until) {
    if (cursor->queue->head == cursor->queue->tail) return false;
    cursor->time = lp_queue_at(cursor->queue, cursor->queue->head)->time;
    return cursor->time <= until;
}

bool lp_merge(struct lp_collector *collector, uint64_t until, size_t most) {
    LP_ARRAY(struct cursor) heap = {0};
    LP_EACH (track, collector->tracks)
        for (int i = 0; i < LP_QUEUES; i++) {
            struct cursor cursor = {0, *track, &(*track)->queues[i]};
            if (is_due(&cursor, until)) *LP_APPEND(heap) = cursor;
        }
    for (size_t i = heap.count / 2; i--;) sift_down(heap.items, heap.count, i);
    while (heap.count && most) {
        uint64_t limit = until;
        for (size_t i = 1; i <= 2 && i < heap.count; i++) limit = LP_MIN(limit, heap.items[i].time);
        most -= take_run(collector, heap.items[0], limit, most);
        if (!is_due(&heap.items[0], until)) heap.items[0] = heap.items[--heap.count];
        sift_down(heap.items, heap.count, 0);
    }
    free(heap.items);
    lp_tracks_sweep(collector);
    return heap.count == 0;
}
