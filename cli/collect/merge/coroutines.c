/* coroutines.c: tells coroutines apart. Addresses are reused at once, so a first resume always
 * makes a new coroutine, and shows that any other at its address has been collected. */
#include "cli/collect/internal.h"

#define LOOK_AHEAD 256

static void end(struct lp_collector *collector, struct lp_process_image *image, uint32_t handle,
                uint64_t time, enum lp_fate fate) {
    struct lp_known_coroutine *all = collector->coroutines.items, known = all[handle];
    lp_recorder_put(collector->recorder, &(struct lp_event){time, LP_EVENT_COROUTINE_END,
                                                            .coroutine = handle, .value = fate});
    lp_map_remove(&image->coroutines, known.address);
    all[known.next].previous = known.previous;
    if (known.previous)
        all[known.previous].next = known.next;
    else if (known.next)
        lp_map_put(&image->states, known.global, known.next);
    else
        lp_map_remove(&image->states, known.global);
    *LP_APPEND(collector->free_coroutines) = handle;
}

static uint32_t begin(struct lp_collector *collector, struct lp_process_image *image,
                      const struct lp_item *item) {
    uint32_t handle = collector->free_coroutines.count
                          ? collector->free_coroutines.items[--collector->free_coroutines.count]
                          : (uint32_t)LP_MAX(collector->coroutines.count, 1);
    uint32_t next = lp_map_get(&image->states, item->global);
    *LP_AT(collector->coroutines, handle) =
        (struct lp_known_coroutine){item->address, item->global, 0, next};
    collector->coroutines.items[next].previous = handle;
    lp_map_put(&image->states, item->global, handle);
    lp_map_put(&image->coroutines, item->address, handle);
    lp_recorder_put(collector->recorder,
                    &(struct lp_event){item->time, LP_EVENT_COROUTINE, .coroutine = handle,
                                       .stack = item->stack, .value = (uint32_t)image->pid,
                                       .extra = ++image->coroutine_count});
    return handle;
}

static uint32_t body_of_stack(struct lp_names *names, uint32_t stack) {
    while (lp_frame_of(names, stack)->caller) stack = lp_frame_of(names, stack)->caller;
    return stack ? lp_names_stack(names, 0, lp_frame_of(names, stack)->function, 0) : 0;
}

static uint32_t parents_coroutine(const struct lp_collector *collector,
                                  const struct lp_process_image *image, uint64_t address) {
    const struct lp_process_image *parent = lp_image_find(collector, image->parent_token);
    return parent ? lp_map_get(&parent->coroutines, address) : 0;
}

/* A coroutine whose start was not seen began before a fork, or in a gap. Its body is known to the
 * parent process, or is at the bottom of the stack where it yields next. */
static uint32_t begin_unseen(struct lp_collector *collector, const struct lp_track *track,
                             struct lp_item item) {
    const struct lp_queue *queue = &track->queues[LP_QUEUE_THREAD];
    uint32_t inherited = parents_coroutine(collector, track->merging_image, item.address);
    for (size_t at = queue->head; !item.stack && at != queue->tail && at - queue->head < LOOK_AHEAD;
         at++) {
        const struct lp_item *later = lp_queue_at(queue, at);
        if (later->address != item.address) continue;
        if (later->kind == LP_ITEM_YIELD) item.stack = later->stack;
        break;
    }
    item.stack = body_of_stack(collector->names, item.stack);
    if (inherited) {
        item.stack = lp_recorder_model(collector->recorder)->coroutines.items[inherited].body;
        item.global = collector->coroutines.items[inherited].global;
    }
    return begin(collector, track->merging_image, &item);
}

static void end_state(struct lp_collector *collector, struct lp_process_image *image,
                      uint32_t global, uint64_t time) {
    for (uint32_t handle; (handle = lp_map_get(&image->states, global));)
        end(collector, image, handle, time, LP_FATE_OUTLIVED);
}

void lp_coroutine_exists(struct lp_collector *collector, struct lp_process_image *image,
                         uint32_t handle, bool exists) {
    const struct lp_coroutine *coroutine =
        &lp_recorder_model(collector->recorder)->coroutines.items[handle];
    const struct lp_heap *heap = lp_heap_find(image, collector->coroutines.items[handle].global);
    if (coroutine->state != LP_SUSPENDED) return;
    if (!exists)
        end(collector, image, handle, collector->merged, LP_FATE_COLLECTED);
    else if (heap && !coroutine->is_held && coroutine->since < heap->changed_after[0])
        lp_record_fact(collector, (struct lp_event){.kind = LP_EVENT_HELD, .coroutine = handle});
}

static void end_census(struct lp_collector *collector, struct lp_process_image *image,
                       uint32_t global) {
    struct lp_heap *heap = lp_heap_find(image, global);
    if (heap) heap->has_census = true;
    for (uint32_t handle = lp_map_get(&image->states, global), next; handle; handle = next) {
        next = collector->coroutines.items[handle].next;
        lp_coroutine_exists(collector, image, handle, collector->coroutines.items[handle].exists);
    }
}

static void merge_state_item(struct lp_collector *collector, struct lp_process_image *image,
                             const struct lp_item *item, uint32_t handle) {
    uint32_t global = lp_global_key(item->address);
    struct lp_heap *heap = lp_heap_find(image, global);
    if (item->kind == LP_ITEM_EXISTS) {
        if (handle) collector->coroutines.items[handle].exists = true;
    } else if (item->kind == LP_ITEM_CENSUS_END) {
        end_census(collector, image, global);
    } else {
        end_state(collector, image, global, item->time);
        if (heap) heap->has_census = false; /* a new state may take the address */
    }
}

static void merge_switch(struct lp_collector *collector, struct lp_track *track,
                         const struct lp_item *item, uint32_t handle) {
    struct lp_process_image *image = track->merging_image;
    if (item->kind == LP_ITEM_INHERITED && !parents_coroutine(collector, image, item->address))
        return;
    if (item->kind == LP_ITEM_START) {
        if (handle) end(collector, image, handle, item->time, LP_FATE_COLLECTED);
        handle = begin(collector, image, item);
    } else if (!handle) {
        handle = begin_unseen(collector, track, *item);
    }
    if (item->kind == LP_ITEM_RETURN || item->kind == LP_ITEM_FAIL) {
        end(collector, image, handle, item->time,
            item->kind == LP_ITEM_FAIL ? LP_FATE_FAILED : LP_FATE_FINISHED);
    } else if (item->kind == LP_ITEM_CLOSE || item->kind == LP_ITEM_INHERITED) {
        collector->coroutines.items[handle].is_unhooked = false;
        lp_recorder_put(collector->recorder,
                        &(struct lp_event){item->time, LP_EVENT_ENTER, track->handle, handle});
    } else {
        lp_merge_known_switch(collector, track, item, handle);
    }
}

/* What a hook has told of the coroutine outranks what was seen from outside. */
static void merge_found_item(struct lp_collector *collector, struct lp_track *track,
                             const struct lp_item *item, uint32_t handle) {
    struct lp_item other = *item;
    if (item->kind == LP_ITEM_FOUND && !handle) {
        other.stack = body_of_stack(collector->names, item->stack);
        handle = begin(collector, track->merging_image, &other);
        collector->coroutines.items[handle].is_unhooked = true;
        if (item->small)
            lp_recorder_put(collector->recorder,
                            &(struct lp_event){item->time, LP_EVENT_YIELD, .coroutine = handle,
                                               .stack = item->stack});
    } else if (!handle || !collector->coroutines.items[handle].is_unhooked) {
        return;
    } else if (item->kind == LP_ITEM_FOUND_RUNNING) {
        lp_recorder_put(collector->recorder,
                        &(struct lp_event){item->time, LP_EVENT_ENTER, track->handle, handle});
    } else if (item->kind == LP_ITEM_FOUND_LEFT) {
        other.kind = item->small;
        merge_switch(collector, track, &other, handle);
    }
}

void lp_merge_coroutine_item(struct lp_collector *collector, struct lp_track *track,
                             const struct lp_item *item, uint32_t handle) {
    struct lp_process_image *image = track->merging_image;
    if (item->kind <= LP_ITEM_FAIL)
        merge_switch(collector, track, item, handle);
    else if (item->kind < LP_ITEM_EXISTS)
        merge_found_item(collector, track, item, handle);
    else
        merge_state_item(collector, image, item, handle);
}

void lp_end_coroutines(struct lp_collector *collector, struct lp_process_image *image,
                       uint64_t time) {
    for (size_t i = 0; image->states.count; i = (i + 1) % image->states.capacity)
        if (image->states.entries[i].value)
            end_state(collector, image, (uint32_t)image->states.entries[i].key, time);
}
