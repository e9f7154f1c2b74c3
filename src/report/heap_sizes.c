#include "src/report/heap_sizes.h"

#include <string.h>

#include "src/report/annotations.h"

uint64_t *lp_heap_size(struct lp_heap_sizes *sizes, int32_t pid, uint32_t heap) {
    uint64_t key = lp_pair(heap, (uint32_t)pid);
    if (!lp_map_get(&sizes->index, key))
        lp_map_put(&sizes->index, key, (uint32_t)sizes->bytes.count + 1);
    return LP_AT(sizes->bytes, lp_map_get(&sizes->index, key) - 1);
}

static void on_counter(struct lp_observer *observer, const char *name, double value) {
    if (!(value >= 0 && value < 0x1p62) || !lp_counter_is_heap(name)) return;
    char *slash;
    int32_t pid = (int32_t)strtoul(name + strcspn(name, "0123456789"), &slash, 10);
    if (*slash == '/')
        *lp_heap_size((struct lp_heap_sizes *)observer, pid,
                      (uint32_t)strtoul(slash + 1, NULL, 10)) = (uint64_t)value;
}

static void on_collection(struct lp_observer *observer, const struct lp_thread *thread,
                          const struct lp_collection *collection) {
    if (collection->heap)
        *lp_heap_size((struct lp_heap_sizes *)observer, thread->pid, collection->heap) =
            collection->bytes;
}

void lp_heap_sizes_init(struct lp_heap_sizes *sizes, struct lp_model *model) {
    *sizes = (struct lp_heap_sizes){{.collection = on_collection, .counter = on_counter}};
    lp_model_observe(model, &sizes->observer);
}

uint64_t lp_heap_total(struct lp_heap_sizes *sizes, int32_t pid) {
    uint64_t total = 0;
    LP_EACH (vm, sizes->observer.model->vms)
        if (vm->is_open && vm->heap && (!pid || vm->pid == pid))
            total += *lp_heap_size(sizes, vm->pid, vm->heap);
    return total;
}

void lp_heap_sizes_prune(struct lp_heap_sizes *sizes) {
    struct lp_heap_sizes old = *sizes;
    *sizes = (struct lp_heap_sizes){old.observer};
    LP_EACH (vm, sizes->observer.model->vms)
        if (vm->is_open) {
            uint64_t bytes = *lp_heap_size(&old, vm->pid, vm->heap);
            *lp_heap_size(sizes, vm->pid, vm->heap) = bytes;
        }
    lp_heap_sizes_free(&old);
}

void lp_heap_sizes_free(struct lp_heap_sizes *sizes) {
    free(sizes->bytes.items);
    lp_map_free(&sizes->index);
}
