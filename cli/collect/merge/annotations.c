#include "cli/collect/merge/annotations.h"

#include <math.h>

#define GIVEN_NAME 0x80000000u /* in a function's shape, beside the name */

/* Counters of one name are one, across threads and processes. */
void lp_take_gauge(struct lp_merge *merge, struct lp_merged_thread *thread,
                   const struct lp_item *item) {
    uint32_t label = lp_names_stack(merge->lanes->names, 0, item->stack, 0);
    uint32_t known =
        item->kind == LP_ITEM_COUNT ? lp_map_get(&merge->model->gauge_index, label) : 0;
    double value = lp_gauge_value((uint64_t)item->address << 32 | item->global);
    if (known) value += merge->model->gauges.items[known - 1].value;
    if (!isfinite(value))
        lp_warn_misuse(&merge->lanes->labels, LP_NOT_A_NUMBER, item->stack);
    else if (item->stack)
        lp_merge_put(merge, thread, item,
                     (struct lp_event){
                         .kind = LP_EVENT_GAUGE, .stack = label, .value = lp_gauge_bits(value)});
}

uint32_t lp_renamed_body(struct lp_names *names, const struct lp_coroutine *coroutine,
                         uint32_t name) {
    struct lp_function body = *lp_function_of(names, lp_frame_of(names, coroutine->body)->function);
    body.name = name;
    body.shape = GIVEN_NAME | name;
    return lp_names_stack(names, 0, lp_names_function(names, body), 0);
}

void lp_take_given_name(struct lp_merge *merge, struct lp_merged_thread *thread,
                        const struct lp_item *item) {
    struct lp_names *names = merge->lanes->names;
    uint32_t top = lp_merge_top(merge, thread), name = lp_function_of(names, item->stack)->name;
    struct lp_event event = {.kind = LP_EVENT_COROUTINE_NAME, .coroutine = top};
    if (item->small || !top) {
        thread->is_named = name;
        event = (struct lp_event){.kind = LP_EVENT_THREAD_NAME,
                                  .text = name ? lp_text_of(names, name) : thread->name};
    } else if (name) {
        event.stack = lp_renamed_body(names, &merge->model->coroutines.items[top], name);
    }
    lp_merge_put(merge, thread, item, event);
}

/* A process's first mark only begins a game frame. */
void lp_take_game_frame(struct lp_merge *merge, struct lp_merged_thread *thread,
                        const struct lp_item *item) {
    struct lp_merged_image *image = thread->image;
    if (!image) return;
    uint64_t last = image->game_frame_mark;
    image->game_frame_mark = item->time + 1;
    image->game_frame_thread = thread->handle;
    if (last)
        lp_merge_put(
            merge, thread, item,
            (struct lp_event){.kind = LP_EVENT_GAME_FRAME, .value = item->time + 1 - last});
}

void lp_game_frame_abandon(const struct lp_merged_thread *thread) {
    struct lp_merged_image *image = thread->image;
    if (image && image->game_frame_thread == thread->handle) image->game_frame_mark = 0;
}
