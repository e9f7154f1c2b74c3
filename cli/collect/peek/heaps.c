#include "cli/collect/peek/heaps.h"

#include <string.h>

#define COUNTER_INTERVAL (10 * LP_MS)

/* Changes between two looks count as one, so collections are never overcounted. */
static void note_sign(struct lp_watched_heap *heap, uint64_t sign, uint64_t now) {
    if (heap->looked_at && sign != heap->sign) {
        memmove(heap->changed_after, heap->changed_after + 1,
                sizeof heap->changed_after - sizeof(uint64_t));
        heap->changed_after[LP_SIGNS_TO_FREE - 1] = heap->looked_at;
    }
    heap->sign = sign;
    heap->looked_at = now;
}

void lp_heap_look(struct lp_peek *peek, struct lp_track *track, struct lp_watched_heap *heap) {
    struct lp_memory *memory = &peek->remote.memory;
    if (!heap) return;
    struct lp_lua_global global =
        lp_lua_global_at(&track->image->runtimes[heap->runtime].layout, memory, heap->address);
    uint64_t bytes = lp_lua_heap_bytes(global, memory);
    if (!bytes) return;
    note_sign(heap, lp_lua_collection_sign(global, memory), peek->intake->now);
    if (bytes == heap->bytes || peek->intake->now < heap->next_counter) return;
    heap->bytes = bytes;
    heap->next_counter = peek->intake->now + COUNTER_INTERVAL;
    lp_track_push(track, LP_QUEUE_OBSERVED,
                  (struct lp_item){peek->intake->now, bytes, LP_ITEM_HEAP,
                                   .stack = lp_global_key(heap->address),
                                   .global = (uint32_t)(heap - track->image->heaps.items) + 1});
}
