/* heaps.c: follows each Lua heap from outside, whenever its state is looked at anyway. */
#include <string.h>

#include "cli/collect/internal.h"

/* In one process. A closed state's place goes to the next at its address. */
#define MAX_HEAPS 16384
#define COUNTER_INTERVAL (10 * LP_MS)

struct lp_heap *lp_heap_find(const struct lp_process_image *image, uint32_t key) {
    uint32_t number = lp_map_get(&image->heap_numbers, key);
    return number ? &image->heaps.items[number - 1] : NULL;
}

struct lp_heap *lp_heap_add(struct lp_process_image *image, uint64_t tagged_state,
                            uint64_t global) {
    struct lp_heap *heap = lp_heap_find(image, lp_global_key(global));
    if (heap || !global || image->heaps.count == MAX_HEAPS) return heap;
    heap = LP_APPEND(image->heaps);
    heap->address = global;
    heap->runtime = (tagged_state >> LP_RUNTIME_SHIFT) % LP_MAX_RUNTIMES;
    lp_map_put(&image->heap_numbers, lp_global_key(global), (uint32_t)image->heaps.count);
    return heap;
}

/* Changes between two looks count as one, so collections are never overcounted. */
static void note_mark(struct lp_heap *heap, uint64_t mark, uint64_t now) {
    if (heap->looked_at && mark != heap->mark) {
        memmove(heap->changed_after, heap->changed_after + 1,
                sizeof heap->changed_after - sizeof(uint64_t));
        heap->changed_after[LP_SIGNS_TO_FREE - 1] = heap->looked_at;
    }
    heap->mark = mark;
    heap->looked_at = now;
}

void lp_heap_look(struct lp_collector *collector, struct lp_track *track, struct lp_heap *heap) {
    struct lp_memory *memory = &collector->remote.memory;
    if (!heap) return;
    struct lp_lua_global global =
        lp_lua_global_at(&track->image->runtimes[heap->runtime].layout, memory, heap->address);
    uint64_t bytes = lp_lua_heap_bytes(global, memory);
    if (!bytes) return;
    note_mark(heap, lp_lua_collection_sign(global, memory), collector->now);
    if (bytes == heap->bytes || collector->now < heap->next_counter) return;
    heap->bytes = bytes;
    heap->next_counter = collector->now + COUNTER_INTERVAL;
    lp_queue_push(&track->queues[LP_QUEUE_OBSERVED],
                  (struct lp_item){collector->now, bytes, LP_ITEM_HEAP,
                                   .global = (uint32_t)(heap - track->image->heaps.items) + 1});
}
