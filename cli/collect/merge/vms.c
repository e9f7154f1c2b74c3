#include "cli/collect/merge/vms.h"

#include <stdio.h>

#include "cli/collect/queue/news.h"
#include "src/base/text.h"
#include "src/model/vms.h"
#include "src/report/lens.h"

#define MOST_TRIES 200 /* to find the user's code in a state */

static void put_vm(struct lp_merge *merge, uint32_t handle, const struct lp_vm *vm, uint64_t time) {
    struct lp_event event = lp_vm_event(time, handle, vm);
    lp_recorder_put(merge->recorder, &event);
}

static uint32_t handle_of(struct lp_merge *merge, struct lp_merged_image *image, uint32_t key,
                          uint64_t time) {
    uint32_t handle = lp_map_get(&image->vms, key);
    if (handle || !key) return handle;
    handle = merge->free_vms.count ? merge->free_vms.items[--merge->free_vms.count]
                                   : (uint32_t)LP_MAX(merge->vms.count, 1);
    if (handle == LP_MAX_VMS) return 0;
    *LP_AT(merge->vms, handle) = (struct lp_known_vm){LP_BY_NOTHING};
    lp_map_put(&image->vms, key, handle);
    put_vm(merge, handle, &(struct lp_vm){.pid = image->image->pid}, time);
    return handle;
}

static void learn(struct lp_merge *merge, uint32_t handle, const struct lp_vm_news *news,
                  uint64_t time) {
    struct lp_vm vm = merge->model->vms.items[handle];
    bool renames = news->naming > merge->vms.items[handle].naming;
    if (!renames && (vm.heap || !news->heap)) return;
    if (news->heap) vm.heap = news->heap;
    if (renames) {
        merge->vms.items[handle].naming = news->naming;
        lp_drop_cut_character(memcpy(vm.name, news->name, sizeof vm.name));
    }
    put_vm(merge, handle, &vm, time);
}

/* By the outermost file of the user's; failing that, by any file. */
static struct lp_vm_news name_in(const struct lp_names *names, uint32_t stack) {
    struct lp_vm_news news = {0};
    for (; stack; stack = lp_frame_of(names, stack)->caller) {
        const struct lp_function *function =
            lp_function_of(names, lp_frame_of(names, stack)->function);
        const char *file = lp_text_of(names, function->file);
        if (function->origin != LP_FROM_FILE || !file[0]) continue;
        enum lp_vm_naming naming = lp_is_installed(file) ? LP_BY_LIBRARY : LP_BY_RUNNING;
        if (naming < news.naming) continue;
        news.naming = naming;
        snprintf(news.name, sizeof news.name, "%s", lp_short_file(file));
    }
    return news;
}

uint32_t lp_vm_running(struct lp_merge *merge, struct lp_merged_image *image,
                       const struct lp_item *item) {
    uint32_t handle = handle_of(merge, image, item->global, item->time);
    struct lp_known_vm *known = LP_AT(merge->vms, handle);
    if (handle && item->stack && known->naming < LP_BY_RUNNING && known->tries < MOST_TRIES) {
        struct lp_vm_news news = name_in(merge->lanes->names, item->stack);
        known->tries++;
        learn(merge, handle, &news, item->time);
    }
    return handle;
}

void lp_take_in_vm(struct lp_merge *merge, struct lp_merged_thread *thread,
                   const struct lp_item *item) {
    if (!thread->image) return;
    lp_vm_running(merge, thread->image, item);
    if (!lp_map_get(&thread->image->coroutines, item->address)) thread->vm_key = item->global;
}

void lp_vm_before_sample(struct lp_merge *merge, const struct lp_merged_thread *thread,
                         const struct lp_item *item) {
    uint32_t handle = thread->image ? lp_map_get(&thread->image->vms, thread->vm_key) : 0;
    if (thread->handle < merge->model->threads.count &&
        merge->model->threads.items[thread->handle].vm != handle)
        lp_merge_put(merge, thread, item,
                     (struct lp_event){.kind = LP_EVENT_THREAD_VM, .value = handle});
}

void lp_take_vm(struct lp_merge *merge, struct lp_merged_thread *thread,
                const struct lp_item *item) {
    struct lp_vm_news *news = lp_item_data(item);
    uint32_t handle = !thread->image  ? 0
                      : news->is_sure ? handle_of(merge, thread->image, news->key, item->time)
                                      : lp_map_get(&thread->image->vms, news->key);
    if (handle) learn(merge, handle, news, item->time);
    free(news);
}

void lp_vm_note_heap(struct lp_merge *merge, const struct lp_merged_thread *thread,
                     const struct lp_item *item) {
    uint32_t handle = thread->image ? lp_map_get(&thread->image->vms, item->stack) : 0;
    if (handle) learn(merge, handle, &(struct lp_vm_news){.heap = item->global}, item->time);
}

static void put_end(struct lp_merge *merge, uint32_t handle, uint64_t time) {
    lp_recorder_put(merge->recorder, &(struct lp_event){time, LP_EVENT_VM_END, .value = handle});
    *LP_APPEND(merge->free_vms) = handle;
}

void lp_end_vm(struct lp_merge *merge, struct lp_merged_image *image, uint32_t key, uint64_t time) {
    uint32_t handle = lp_map_get(&image->vms, key);
    if (handle) put_end(merge, handle, time);
    lp_map_remove(&image->vms, key);
}

void lp_end_vms(struct lp_merge *merge, struct lp_merged_image *image, uint64_t time) {
    for (size_t i = 0; i < image->vms.capacity; i++)
        if (image->vms.entries[i].value) put_end(merge, image->vms.entries[i].value, time);
    lp_map_free(&image->vms);
}
