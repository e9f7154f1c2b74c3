#include "src/model/vms.h"

#include <stdio.h>

#include "src/model/notify.h"

void lp_on_vm(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
              const struct lp_event *event) {
    if (!event->value || event->value >= LP_MAX_VMS) return;
    struct lp_vm *vm = LP_AT(model->vms, event->value);
    if (!vm->is_open) {
        struct lp_vm *before = &model->vms.items[model->newest_vm];
        bool has_sibling = before->pid == (int32_t)event->extra;
        before->has_sibling |= has_sibling;
        *vm = (struct lp_vm){true, has_sibling, (int32_t)event->extra};
        model->newest_vm = (uint32_t)event->value;
    }
    vm->heap = (uint32_t)(event->extra >> 32);
    snprintf(vm->name, sizeof vm->name, "%s", event->text);
    LP_NOTIFY(model, told, thread, coroutine, event);
}

void lp_on_vm_end(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                  const struct lp_event *event) {
    if (!lp_vm_at(model, event->value)) return;
    LP_NOTIFY(model, told, thread, coroutine, event);
    model->vms.items[event->value].is_open = false;
}

void lp_on_thread_vm(struct lp_model *model, struct lp_thread *thread,
                     struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)model, (void)coroutine;
    thread->vm = (uint32_t)event->value;
}

void lp_on_handler(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                   const struct lp_event *event) {
    (void)model, (void)thread;
    coroutine->handler = event->stack;
}
