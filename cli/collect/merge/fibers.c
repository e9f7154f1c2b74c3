#include "cli/collect/merge/fibers.h"

#include "cli/collect/merge/annotations.h"
#include "src/wire/records.h"

static uint32_t top_of(const struct lp_merge *merge, const struct lp_merged_thread *thread) {
    return thread->handle < merge->model->threads.count ? lp_merge_top(merge, thread) : 0;
}

/* The coroutines that a fiber has resumed leave the thread with it. Only the stack of the innermost
 * is known. */
void lp_take_park(struct lp_merge *merge, struct lp_merged_thread *thread,
                  const struct lp_item *item) {
    uint64_t address = item->address & ~(uint64_t)LP_PARK_WITHIN_FIBER;
    uint32_t inner = 0;
    if (!thread->image) return;
    for (uint32_t top; (top = top_of(merge, thread)) && top != inner; inner = top) {
        struct lp_known_coroutine *known = &merge->coroutines.items[top];
        if (address != item->address && !merge->model->coroutines.items[top].resumer) break;
        known->parked_inner = inner;
        lp_recorder_yield(merge->recorder, item->time, top,
                          known->address == address ? item->stack : 0);
    }
    if (inner) lp_map_put(&thread->image->parked, address, inner);
}

void lp_take_unpark(struct lp_merge *merge, struct lp_merged_thread *thread,
                    const struct lp_item *item) {
    if (!thread->image) return;
    uint32_t handle = lp_map_get(&thread->image->parked, item->address);
    if (handle) lp_map_remove(&thread->image->parked, item->address);
    while (handle) {
        struct lp_known_coroutine *known = &merge->coroutines.items[handle];
        if (lp_map_get(&thread->image->coroutines, known->address) != handle) break;
        lp_recorder_resume(merge->recorder, item->time, thread->handle, handle);
        handle = known->parked_inner;
        known->parked_inner = 0;
    }
}

void lp_take_found_name(struct lp_merge *merge, struct lp_merged_thread *thread,
                        const struct lp_item *item) {
    struct lp_names *names = merge->lanes->names;
    uint32_t handle = thread->image ? lp_map_get(&thread->image->coroutines, item->address) : 0;
    if (!handle) return;
    uint32_t label = lp_renamed_body(names, &merge->model->coroutines.items[handle], item->stack);
    lp_merge_put(
        merge, thread, item,
        (struct lp_event){.kind = LP_EVENT_COROUTINE_NAME, .coroutine = handle, .stack = label});
}

void lp_doubt_coroutines(struct lp_merge *merge, const struct lp_merged_thread *thread,
                         uint64_t time) {
    for (uint32_t top, last = 0; (top = top_of(merge, thread)) && top != last; last = top)
        lp_recorder_put(merge->recorder, &(struct lp_event){time, LP_EVENT_ENTER, 0, top});
}

void lp_take_hidden_switch(struct lp_merge *merge, struct lp_merged_thread *thread,
                           const struct lp_item *item) {
    thread->hides_switches = true;
    lp_doubt_coroutines(merge, thread, item->time);
}
