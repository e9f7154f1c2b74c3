/* vms.h: the part of the model that knows whose code runs: which Lua state's, and which handler's.
 *
 * Observers get LP_EVENT_VM as `told` after the change, and LP_EVENT_VM_END before it.
 */
#ifndef LP_MODEL_VMS_H
#define LP_MODEL_VMS_H

#include "src/model/entities.h"

lp_applier lp_on_vm, lp_on_vm_end, lp_on_thread_vm, lp_on_handler;

/* NULL unless it is open. */
static inline const struct lp_vm *lp_vm_at(const struct lp_model *model, uint64_t handle) {
    return handle < model->vms.count && model->vms.items[handle].is_open ? &model->vms.items[handle]
                                                                         : NULL;
}

static inline struct lp_event lp_vm_event(uint64_t time, uint32_t handle, const struct lp_vm *vm) {
    return (struct lp_event){time, LP_EVENT_VM, .value = handle,
                             .extra = lp_pair(vm->heap, (uint32_t)vm->pid), .text = vm->name};
}

#endif
