#include "cli/collect/tracks/image.h"

/* In one process. A closed state's place goes to the next at its address. */
#define MAX_HEAPS 16384

struct lp_watched_heap *lp_heap_find(const struct lp_process_image *image, uint32_t key) {
    uint32_t number = lp_map_get(&image->heap_numbers, key);
    return number ? &image->heaps.items[number - 1] : NULL;
}

struct lp_watched_heap *lp_heap_add(struct lp_process_image *image, uint64_t tagged_state,
                                    uint64_t global) {
    struct lp_watched_heap *heap = lp_heap_find(image, lp_global_key(global));
    if (heap || !global || image->heaps.count == MAX_HEAPS) return heap;
    heap = LP_APPEND(image->heaps);
    heap->address = global;
    heap->runtime = (tagged_state >> LP_RUNTIME_SHIFT) % LP_MAX_RUNTIMES;
    lp_map_put(&image->heap_numbers, lp_global_key(global), (uint32_t)image->heaps.count);
    return heap;
}

void lp_image_free(struct lp_process_image *image) {
    lp_map_free(&image->frames);
    lp_code_free(&image->code);
    lp_space_free(&image->space);
    lp_map_free(&image->heap_numbers);
    free(image->heaps.items);
    free(image->folder);
    free(image);
}
