#include "src/report/owners.h"

#include <stdio.h>
#include <string.h>

#include "src/base/text.h"
#include "src/model/vms.h"
#include "src/report/zones.h"

#define MOST_SINGLE_VMS 4096 /* further ones share an item with those of their name */
#define MOST_TASKS 64        /* of one owner */
#define MOST_IN_TEXT 6

/* Adding up */

static void add_samples(struct lp_owner *owner, struct lp_owned_task more) {
    owner->samples += more.samples;
    LP_EACH (task, owner->tasks)
        if (task->function == more.function) {
            task->samples += more.samples;
            return;
        }
    if (owner->tasks.count < MOST_TASKS) *LP_APPEND(owner->tasks) = more;
}

static void add_owner(struct lp_owner *sum, const struct lp_owner *part) {
    uint64_t samples = sum->samples + part->samples;
    memcpy(sum->name, part->name, sizeof sum->name);
    sum->pid = part->pid;
    sum->heap = sum->count ? 0 : part->heap;
    sum->count += part->count;
    sum->cpu_ns += part->cpu_ns;
    sum->heap_bytes = LP_MAX(sum->heap_bytes, part->heap_bytes);
    sum->has_sibling |= part->has_sibling;
    LP_EACH (task, part->tasks) add_samples(sum, *task);
    sum->samples = samples;
}

static struct lp_owner *owner_with(struct lp_owner_list *list, struct lp_map *index, uint64_t key) {
    if (!lp_map_get(index, key)) lp_map_put(index, key, (uint32_t)list->count + 1);
    return LP_AT(*list, lp_map_get(index, key) - 1);
}

/* Observing. Where there is no such owner, both give the spare one at handle 0. */

static inline struct lp_owner *vm_at(struct lp_owners *owners, uint32_t handle) {
    return LP_AT(owners->open, lp_vm_at(owners->observer.model, handle) ? handle : 0);
}

static struct lp_owner *handler_of(struct lp_owners *owners, const struct lp_coroutine *coroutine) {
    if (!coroutine || !coroutine->handler) return vm_at(owners, 0);
    struct lp_owner *owner =
        owner_with(&owners->handlers, &owners->handler_index, coroutine->handler);
    if (!owner->name[0])
        snprintf(owner->name, sizeof owner->name, "%s",
                 lp_zone_name(owners->lens->names, coroutine->handler));
    return owner;
}

LP_INLINE void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                                 const struct lp_span *span) {
    struct lp_owners *owners = (struct lp_owners *)observer;
    if (span->state != LP_ON_CPU || span->end <= owners->begin) return;
    uint64_t length = span->end - LP_MAX(span->begin, owners->begin);
    vm_at(owners, coroutine->vm)->cpu_ns += length;
    if (coroutine->handler) handler_of(owners, coroutine)->cpu_ns += length;
}

LP_SLICE_AS_SPANS

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    (void)fate;
    handler_of((struct lp_owners *)observer, coroutine)->count++;
}

static void on_sample(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_owners *owners = (struct lp_owners *)observer;
    const struct lp_names *names = owners->lens->names;
    const struct lp_coroutine *coroutine = sample->coroutine;
    const struct lp_frame *frame = lp_frame_of(names, sample->stack);
    bool is_outside_lua =
        !frame->caller && lp_function_of(names, frame->function)->origin == LP_FROM_NOWHERE;
    if (!sample->stack || !thread || is_outside_lua) return;
    struct lp_owned_task task = {coroutine ? lp_shown_as(names, coroutine) : 0, 1};
    if (!coroutine || !coroutine->label)
        task.function = lp_task_of(owners->lens, task.function, sample->stack);
    struct lp_owner *vm = vm_at(owners, coroutine ? coroutine->vm : thread->vm);
    if (!coroutine) vm->cpu_ns += sample->cpu_ns;
    add_samples(vm, task);
    add_samples(handler_of(owners, coroutine), task);
}

static void list_vm(struct lp_owners *owners, uint32_t handle) {
    const struct lp_vm *vm = lp_vm_at(owners->observer.model, handle);
    struct lp_owner *open = vm_at(owners, handle);
    snprintf(open->name, sizeof open->name, "%s", vm->name[0] ? vm->name : "(unnamed)");
    open->count = 1;
    open->pid = vm->pid;
    open->heap = vm->heap;
    open->heap_bytes = *lp_heap_size(&owners->heaps, vm->pid, vm->heap);
    open->has_sibling = vm->has_sibling;
    add_owner(owners->vms.count < MOST_SINGLE_VMS
                  ? LP_APPEND(owners->vms)
                  : owner_with(&owners->vms, &owners->name_index, lp_hash_text(0, open->name)),
              open);
    free(open->tasks.items);
    *open = (struct lp_owner){0};
}

/* A later state may get the same number for its heap. */
static void on_told(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)thread, (void)coroutine;
    if (event->kind != LP_EVENT_VM_END) return;
    const struct lp_vm *vm = lp_vm_at(observer->model, event->value);
    list_vm((struct lp_owners *)observer, (uint32_t)event->value);
    *lp_heap_size(&((struct lp_owners *)observer)->heaps, vm->pid, vm->heap) = 0;
}

/* The lists */

static int busiest_first(const void *left, const void *right) {
    const struct lp_owner *a = left, *b = right;
    return a->cpu_ns != b->cpu_ns ? LP_DESCENDING(a->cpu_ns, b->cpu_ns) : strcmp(a->name, b->name);
}

static int by_samples(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_owned_task *)a)->samples,
                         ((const struct lp_owned_task *)b)->samples);
}

static void sort(struct lp_owner_list *list) {
    LP_SORT(*list, busiest_first);
    LP_EACH (owner, *list) LP_SORT(owner->tasks, by_samples);
}

void lp_owners_settle(struct lp_owners *owners) {
    const struct lp_model *model = owners->observer.model;
    LP_EACH (thread, model->threads)
        if (thread->ordinal && thread->top) {
            const struct lp_coroutine *running = &model->coroutines.items[thread->top];
            on_coroutine_span(&owners->observer, running,
                              &(struct lp_span){running->since, model->now, thread->state});
        }
    for (uint32_t handle = 1; handle < model->vms.count; handle++)
        if (lp_vm_at(model, handle)) list_vm(owners, handle);
    sort(&owners->vms);
    sort(&owners->handlers);
}

static void on_finish(struct lp_observer *observer) {
    lp_owners_settle((struct lp_owners *)observer);
}

void lp_owners_init(struct lp_owners *owners, struct lp_model *model, struct lp_lens *lens) {
    *owners = (struct lp_owners){.observer = {.coroutine_span = on_coroutine_span,
                                              .whole_slice = on_whole_slice,
                                              .sample = on_sample,
                                              .told = on_told,
                                              .coroutine_end = on_coroutine_end,
                                              .finish = on_finish},
                                 .lens = lens,
                                 .begin = model->now};
    lp_model_observe(model, &owners->observer);
    lp_heap_sizes_init(&owners->heaps, model);
}

void lp_owner_list_free(struct lp_owner_list *list) {
    LP_EACH (owner, *list) free(owner->tasks.items);
    free(list->items);
    *list = (struct lp_owner_list){0};
}

static void forget(struct lp_owners *owners) {
    lp_owner_list_free(&owners->open);
    lp_owner_list_free(&owners->vms);
    lp_owner_list_free(&owners->handlers);
    lp_map_free(&owners->handler_index);
    lp_map_free(&owners->name_index);
}

void lp_owners_restart(struct lp_owners *owners) {
    forget(owners);
    owners->begin = owners->observer.model->now;
}

void lp_owners_free(struct lp_owners *owners) {
    forget(owners);
    lp_heap_sizes_free(&owners->heaps);
}

struct lp_owner_list lp_notable_owners(const struct lp_owners *owners) {
    const struct lp_owner_list *all = owners->handlers.count ? &owners->handlers : &owners->vms;
    struct lp_owner_list list = {0};
    struct lp_map index = {0};
    size_t with_sibling = 0;
    LP_EACH (owner, *all) add_owner(owner_with(&list, &index, lp_hash_text(0, owner->name)), owner);
    LP_EACH (owner, list) with_sibling += owner->has_sibling && owner->cpu_ns;
    if (all == &owners->vms && with_sibling < 2) lp_owner_list_free(&list);
    lp_map_free(&index);
    sort(&list);
    return list;
}

char *lp_owners_text(const struct lp_owners *owners, uint64_t whole_ns) {
    struct lp_owner_list list = lp_notable_owners(owners);
    char *text = NULL;
    for (size_t i = 0; i < LP_MIN(list.count, MOST_IN_TEXT) && (!i || list.items[i].cpu_ns); i++) {
        const struct lp_owner *owner = &list.items[i];
        text = lp_add_text(text, "%s%s", i ? " · " : "", owner->name);
        if (owner->count > 1 && !owners->handlers.count)
            text = lp_add_text(text, " ×%s", lp_show_count(owner->count).text);
        text = whole_ns
                   ? lp_add_text(text, " %.0f%%", 100.0 * (double)owner->cpu_ns / (double)whole_ns)
                   : lp_add_text(text, " %s", lp_show_time(owner->cpu_ns).text);
    }
    lp_owner_list_free(&list);
    return text;
}
