#include "cli/collect/merge/coroutines.h"

#include "cli/collect/merge/fibers.h"
#include "cli/collect/merge/vms.h"
#include "cli/collect/merge/zones.h"

#define LOOK_AHEAD 256

static void end(struct lp_merge *merge, struct lp_merged_image *image, uint32_t handle,
                uint64_t time, enum lp_fate fate) {
    struct lp_known_coroutine *all = merge->coroutines.items, known = all[handle];
    lp_recorder_put(merge->recorder, &(struct lp_event){time, LP_EVENT_COROUTINE_END,
                                                        .coroutine = handle, .value = fate});
    lp_map_remove(&image->coroutines, known.address);
    all[known.next].previous = known.previous;
    if (known.previous)
        all[known.previous].next = known.next;
    else if (known.next)
        lp_map_put(&image->states, known.global, known.next);
    else
        lp_map_remove(&image->states, known.global);
    *LP_APPEND(merge->free_coroutines) = handle;
}

static uint32_t begin(struct lp_merge *merge, struct lp_merged_image *image,
                      const struct lp_item *item) {
    uint32_t handle = merge->free_coroutines.count
                          ? merge->free_coroutines.items[--merge->free_coroutines.count]
                          : (uint32_t)LP_MAX(merge->coroutines.count, 1);
    uint32_t next = lp_map_get(&image->states, item->global);
    *LP_AT(merge->coroutines, handle) =
        (struct lp_known_coroutine){item->address, item->global, 0, next};
    merge->coroutines.items[next].previous = handle;
    lp_map_put(&image->states, item->global, handle);
    lp_map_put(&image->coroutines, item->address, handle);
    uint64_t owner = lp_pair(lp_vm_running(merge, image, item), (uint32_t)image->image->pid);
    lp_recorder_put(merge->recorder,
                    &(struct lp_event){item->time, LP_EVENT_COROUTINE, .coroutine = handle,
                                       .stack = item->stack, .value = owner,
                                       .extra = ++image->coroutine_count});
    return handle;
}

static uint32_t body_of_stack(struct lp_names *names, uint32_t stack) {
    while (lp_frame_of(names, stack)->caller) stack = lp_frame_of(names, stack)->caller;
    return stack ? lp_names_stack(names, 0, lp_frame_of(names, stack)->function, 0) : 0;
}

static uint32_t parents_coroutine(const struct lp_merge *merge, const struct lp_merged_image *image,
                                  uint64_t address) {
    const struct lp_merged_image *parent = lp_merged_image_with(merge, image->image->parent_token);
    return parent ? lp_map_get(&parent->coroutines, address) : 0;
}

/* A coroutine whose start was not seen began before a fork, or in a gap. Its body is known to the
 * parent process, or is at the bottom of the stack where it yields next. */
static uint32_t begin_unseen(struct lp_merge *merge, const struct lp_merged_thread *thread,
                             struct lp_item item) {
    const struct lp_queue *queue = &thread->lane->queues[LP_QUEUE_THREAD];
    uint32_t inherited = parents_coroutine(merge, thread->image, item.address);
    for (size_t at = queue->head; !item.stack && at != queue->tail && at - queue->head < LOOK_AHEAD;
         at++) {
        const struct lp_item *later = lp_queue_at(queue, at);
        if (later->address != item.address) continue;
        if (later->kind == LP_ITEM_YIELD) item.stack = later->stack;
        break;
    }
    item.stack = body_of_stack(merge->lanes->names, item.stack);
    if (inherited) {
        item.stack = merge->model->coroutines.items[inherited].body;
        item.global = merge->coroutines.items[inherited].global;
    }
    return begin(merge, thread->image, &item);
}

static void end_state(struct lp_merge *merge, struct lp_merged_image *image, uint32_t global,
                      uint64_t time) {
    for (uint32_t handle; (handle = lp_map_get(&image->states, global));)
        end(merge, image, handle, time, LP_FATE_OUTLIVED);
}

/* The coroutine that has been at the item's address, or 0. The thread has an image. */
static uint32_t known_at(struct lp_merged_thread *thread, const struct lp_item *item) {
    return thread->last_coroutine = lp_map_get(&thread->image->coroutines, item->address);
}

/* The same, for an item from a hook; or a new one. 0 if the thread has no image. */
static inline uint32_t hooked_at(struct lp_merge *merge, struct lp_merged_thread *thread,
                                 const struct lp_item *item) {
    if (!thread->image) return 0;
    uint32_t handle = known_at(thread, item);
    if (!handle) handle = begin_unseen(merge, thread, *item);
    merge->coroutines.items[handle].is_unhooked = false;
    return handle;
}

/* What hooks tell */

void lp_take_start(struct lp_merge *merge, struct lp_merged_thread *thread,
                   const struct lp_item *item) {
    if (!thread->image) return;
    uint32_t handle = known_at(thread, item);
    if (handle) end(merge, thread->image, handle, item->time, LP_FATE_COLLECTED);
    lp_recorder_resume(merge->recorder, item->time, thread->handle,
                       begin(merge, thread->image, item));
    if (thread->hides_switches) lp_doubt_coroutines(merge, thread, item->time);
}

void lp_take_switch(struct lp_merge *merge, struct lp_merged_thread *thread,
                    const struct lp_item *item) {
    if (merge->zones.count && item->kind == LP_ITEM_YIELD) lp_zones_see(merge, thread, item);
    uint32_t handle = hooked_at(merge, thread, item);
    if (handle && item->kind == LP_ITEM_YIELD)
        lp_recorder_yield(merge->recorder, item->time, handle, item->stack);
    else if (handle)
        lp_recorder_resume(merge->recorder, item->time, thread->handle, handle);
    if (thread->hides_switches) lp_doubt_coroutines(merge, thread, item->time);
}

void lp_take_enter(struct lp_merge *merge, struct lp_merged_thread *thread,
                   const struct lp_item *item) {
    uint32_t handle = hooked_at(merge, thread, item);
    if (handle)
        lp_merge_put(merge, thread, item,
                     (struct lp_event){.kind = LP_EVENT_ENTER, .coroutine = handle});
}

void lp_take_inherited(struct lp_merge *merge, struct lp_merged_thread *thread,
                       const struct lp_item *item) {
    if (thread->image && parents_coroutine(merge, thread->image, item->address))
        lp_take_enter(merge, thread, item);
}

void lp_take_finish(struct lp_merge *merge, struct lp_merged_thread *thread,
                    const struct lp_item *item) {
    uint32_t handle = hooked_at(merge, thread, item);
    if (handle)
        end(merge, thread->image, handle, item->time,
            item->kind == LP_ITEM_FAIL ? LP_FATE_FAILED : LP_FATE_FINISHED);
}

/* What was seen from outside. What a hook has told of the coroutine outranks it. */

void lp_take_found(struct lp_merge *merge, struct lp_merged_thread *thread,
                   const struct lp_item *item) {
    if (!thread->image || known_at(thread, item)) return;
    struct lp_item start = *item;
    start.stack = body_of_stack(merge->lanes->names, item->stack);
    uint32_t handle = begin(merge, thread->image, &start);
    merge->coroutines.items[handle].is_unhooked = true;
    if (item->small) lp_recorder_yield(merge->recorder, item->time, handle, item->stack);
}

static uint32_t unhooked_at(const struct lp_merge *merge, struct lp_merged_thread *thread,
                            const struct lp_item *item) {
    uint32_t handle = thread->image ? known_at(thread, item) : 0;
    return handle && merge->coroutines.items[handle].is_unhooked ? handle : 0;
}

void lp_take_found_running(struct lp_merge *merge, struct lp_merged_thread *thread,
                           const struct lp_item *item) {
    uint32_t handle = unhooked_at(merge, thread, item);
    if (handle)
        lp_merge_put(merge, thread, item,
                     (struct lp_event){.kind = LP_EVENT_ENTER, .coroutine = handle});
}

void lp_take_found_left(struct lp_merge *merge, struct lp_merged_thread *thread,
                        const struct lp_item *item) {
    struct lp_item hooked = *item;
    hooked.kind = item->small;
    if (unhooked_at(merge, thread, item))
        (hooked.kind == LP_ITEM_YIELD ? lp_take_switch : lp_take_finish)(merge, thread, &hooked);
}

/* Which still exist */

void lp_coroutine_exists(struct lp_merge *merge, struct lp_merged_image *image, uint32_t handle,
                         bool exists, uint64_t settled) {
    const struct lp_coroutine *coroutine = &merge->model->coroutines.items[handle];
    if (coroutine->state != LP_SUSPENDED) return;
    if (!exists)
        end(merge, image, handle, merge->lanes->merged, LP_FATE_COLLECTED);
    else if (!coroutine->is_held && coroutine->since < settled)
        lp_tell_fact(merge->lanes, (struct lp_event){.kind = LP_EVENT_HELD, .coroutine = handle});
}

void lp_take_exists(struct lp_merge *merge, struct lp_merged_thread *thread,
                    const struct lp_item *item) {
    uint32_t handle = thread->image ? known_at(thread, item) : 0;
    if (handle) merge->coroutines.items[handle].exists = true;
}

void lp_take_census_end(struct lp_merge *merge, struct lp_merged_thread *thread,
                        const struct lp_item *item) {
    struct lp_merged_image *image = thread->image;
    if (!image) return;
    lp_map_put(&image->censuses, item->address, 1);
    for (uint32_t handle = lp_map_get(&image->states, item->address), next; handle; handle = next) {
        next = merge->coroutines.items[handle].next;
        lp_coroutine_exists(merge, image, handle, merge->coroutines.items[handle].exists,
                            lp_item_wide(item));
    }
}

void lp_take_state_closed(struct lp_merge *merge, struct lp_merged_thread *thread,
                          const struct lp_item *item) {
    if (!thread->image) return;
    end_state(merge, thread->image, (uint32_t)item->address, item->time);
    lp_end_vm(merge, thread->image, (uint32_t)item->address, item->time);
    lp_map_remove(&thread->image->censuses, item->address); /* a new state may take the address */
}

void lp_end_coroutines(struct lp_merge *merge, struct lp_merged_image *image, uint64_t time) {
    for (size_t i = 0; image->states.count; i = (i + 1) % image->states.capacity)
        if (image->states.entries[i].value)
            end_state(merge, image, (uint32_t)image->states.entries[i].key, time);
}
