#include "cli/collect/merge/threads.h"

#include <stdio.h>

#include "cli/collect/merge/annotations.h"
#include "cli/collect/merge/blocks.h"
#include "cli/collect/merge/coroutines.h"
#include "cli/collect/merge/vms.h"
#include "cli/collect/merge/zones.h"

/* Lives */

void lp_thread_begin(struct lp_merge *merge, struct lp_lane *lane, uint64_t time) {
    uint32_t handle = merge->free_threads.count
                          ? merge->free_threads.items[--merge->free_threads.count]
                          : ++merge->thread_count;
    lane->merged = lp_alloc(sizeof *lane->merged);
    *lane->merged = (struct lp_merged_thread){lane, .handle = handle};
    lp_recorder_put(merge->recorder,
                    &(struct lp_event){time, LP_EVENT_THREAD, handle, .value = (uint32_t)lane->pid,
                                       .extra = (uint32_t)lane->tid});
}

static struct lp_merged_image *merged_image_of(struct lp_merge *merge, struct lp_image *image) {
    if (image->merged) return image->merged;
    image->merged = *LP_APPEND(merge->images) = lp_alloc(sizeof *image->merged);
    image->merged->image = image;
    return image->merged;
}

static void free_image(struct lp_merge *merge, struct lp_merged_image *image) {
    size_t at = 0;
    while (merge->images.items[at] != image) at++;
    merge->images.items[at] = merge->images.items[--merge->images.count];
    image->image->merged = NULL;
    lp_map_free(&image->coroutines);
    lp_map_free(&image->states);
    lp_map_free(&image->censuses);
    lp_map_free(&image->parked);
    free(image);
}

/* Coroutines end with the last thread of their image. Their numbers go on across an exec. */
static void change_image(struct lp_merge *merge, struct lp_merged_thread *thread,
                         const struct lp_item *item, struct lp_image *next) {
    struct lp_merged_image *old = thread->image;
    thread->image = next ? merged_image_of(merge, next) : NULL;
    if (next)
        thread->image->coroutine_count =
            LP_MAX(thread->image->coroutine_count, thread->coroutine_count);
    if (!old) return;
    lp_zones_abandon(merge, thread, item);
    if (merge->model->threads.items[thread->handle].calls)
        lp_merge_put(merge, thread, item, (struct lp_event){.kind = LP_EVENT_DEPTH});
    thread->is_named = false;
    thread->coroutine_count = old->coroutine_count;
    if (--old->image->references) return;
    lp_end_coroutines(merge, old, item->time);
    lp_blocks_end_image(merge, old, item->time);
    lp_end_vms(merge, old, item->time);
    free_image(merge, old);
}

/* A gap ends with its image. */
void lp_take_image(struct lp_merge *merge, struct lp_merged_thread *thread,
                   const struct lp_item *item) {
    change_image(merge, thread, item, lp_item_data(item));
    thread->hides_switches = false;
    lp_merge_put(merge, thread, item, (struct lp_event){.kind = LP_EVENT_GAP});
}

void lp_take_end(struct lp_merge *merge, struct lp_merged_thread *thread,
                 const struct lp_item *item) {
    change_image(merge, thread, item, NULL);
    *LP_APPEND(merge->free_threads) = thread->handle;
    free(thread->readings);
    thread->lane->is_over = true;
    lp_merge_put(merge, thread, item,
                 (struct lp_event){.kind = LP_EVENT_THREAD_END, .value = item->small});
}

void lp_take_name(struct lp_merge *merge, struct lp_merged_thread *thread,
                  const struct lp_item *item) {
    snprintf(thread->name, sizeof thread->name, "%s", (char *)lp_item_data(item));
    free(lp_item_data(item));
    if (!thread->is_named)
        lp_merge_put(merge, thread, item,
                     (struct lp_event){.kind = LP_EVENT_THREAD_NAME, .text = thread->name});
}

/* States and waits */

void lp_take_cpu(struct lp_merge *merge, struct lp_merged_thread *thread,
                 const struct lp_item *item) {
    thread->cpu = item->small;
    lp_merge_put(merge, thread, item,
                 (struct lp_event){.kind = LP_EVENT_CPU, .value = item->small});
}

/* The kernel's queue holds what has not been merged, and so all of a call that begins now. */
static bool sleeps_in_call(const struct lp_merged_thread *thread) {
    const struct lp_queue *own = &thread->lane->queues[LP_QUEUE_THREAD];
    const struct lp_queue *kernel = &thread->lane->queues[LP_QUEUE_KERNEL];
    uint64_t end = lp_queue_at(own, own->head)->time;
    for (size_t at = kernel->head; at != kernel->tail; at++) {
        const struct lp_item *item = lp_queue_at(kernel, at);
        if (item->time >= end) break;
        if (item->kind == LP_ITEM_CPU && item->small == LP_CPU_ASLEEP) return true;
    }
    return thread->cpu == LP_CPU_ASLEEP;
}

static void put_poll(struct lp_merge *merge, const struct lp_merged_thread *thread,
                     const struct lp_item *item, enum lp_call call) {
    lp_merge_put(merge, thread, item,
                 (struct lp_event){.kind = LP_EVENT_POLL,
                                   .stack = item->stack,
                                   .value = lp_calls[call].kind,
                                   .text = lp_calls[call].name});
}

void lp_take_wait(struct lp_merge *merge, struct lp_merged_thread *thread,
                  const struct lp_item *item) {
    const struct lp_call_info *call = &lp_calls[item->small];
    char text[2 * LP_MAX_TARGET];
    if (item->address & LP_WAIT_IF_ASLEEP && !sleeps_in_call(thread)) {
        thread->lane->queues[LP_QUEUE_THREAD].head++;
        if (item->address & LP_WAIT_ELSE_POLL) put_poll(merge, thread, item, item->small);
    } else {
        const char *target = lp_target_text(&merge->lanes->targets, item->global);
        char *end = stpcpy(stpcpy(text, call->name), "\n");
        *(char *)mempcpy(end, target, strnlen(target, LP_MAX_TARGET)) = '\0';
        lp_merge_put(
            merge, thread, item,
            (struct lp_event){.kind = LP_EVENT_WAIT,
                              .stack = item->stack,
                              .value = call->kind |
                                       (item->address & LP_WAIT_IS_INPUT ? LP_WAIT_ON_INPUT : 0),
                              .text = text});
    }
    lp_target_release(&merge->lanes->targets, item->global);
}

void lp_take_poll(struct lp_merge *merge, struct lp_merged_thread *thread,
                  const struct lp_item *item) {
    put_poll(merge, thread, item, item->address);
}

/* Gaps and heaps */

/* A gap that begins just after a yield most likely hides more of that coroutine. */
static void doubt_last_coroutine(struct lp_merge *merge, const struct lp_merged_thread *thread,
                                 uint64_t time) {
    if (!thread->last_coroutine || thread->last_coroutine >= merge->model->coroutines.count) return;
    const struct lp_coroutine *last = &merge->model->coroutines.items[thread->last_coroutine];
    if (last->ordinal && last->pid == thread->lane->pid && last->state == LP_SUSPENDED &&
        last->since + LP_SETTLED > time)
        lp_recorder_put(merge->recorder,
                        &(struct lp_event){time, LP_EVENT_ENTER, 0, last->handle, .value = 1});
}

void lp_take_gap(struct lp_merge *merge, struct lp_merged_thread *thread,
                 const struct lp_item *item) {
    lp_game_frame_abandon(thread);
    if (item->small) doubt_last_coroutine(merge, thread, item->time);
    lp_merge_put(merge, thread, item,
                 (struct lp_event){.kind = LP_EVENT_GAP, .value = item->small});
}

void lp_take_heap(struct lp_merge *merge, struct lp_merged_thread *thread,
                  const struct lp_item *item) {
    char name[64];
    lp_vm_note_heap(merge, thread, item);
    snprintf(name, sizeof name, "Lua heap %d/%u", thread->lane->pid, item->global);
    lp_merge_put(merge, thread, item,
                 (struct lp_event){.kind = LP_EVENT_COUNTER, .value = item->address, .text = name});
}

/* Events as they come */

static uint32_t owner_of(const struct lp_merge *merge, const struct lp_merged_thread *thread,
                         enum lp_event_kind kind) {
    return lp_event_has(kind, LP_COROUTINE) ? lp_merge_top(merge, thread) : 0;
}

void lp_take_nothing(struct lp_merge *merge, struct lp_merged_thread *thread,
                     const struct lp_item *item) {
    (void)merge, (void)thread, (void)item;
}

void lp_take_brief_event(struct lp_merge *merge, struct lp_merged_thread *thread,
                         const struct lp_item *item) {
    lp_merge_put(merge, thread, item,
                 (struct lp_event){.kind = item->small,
                                   .coroutine = owner_of(merge, thread, item->small),
                                   .stack = item->stack,
                                   .value = item->address,
                                   .extra = item->global});
}

void lp_take_event(struct lp_merge *merge, struct lp_merged_thread *thread,
                   const struct lp_item *item) {
    struct lp_event *event = lp_item_data(item);
    event->coroutine = owner_of(merge, thread, event->kind);
    lp_merge_put(merge, thread, item, *event);
    free(event);
}
