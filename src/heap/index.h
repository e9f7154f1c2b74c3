/* index.h: numbers by the addresses of objects. Start it zeroed.
 *
 * No two objects start within the same 16 bytes, so each page of the target gets a plain array.
 * Neighbours in the heap are then neighbours here, which a hash of each address would scatter.
 */
#ifndef LP_HEAP_INDEX_H
#define LP_HEAP_INDEX_H

#include "src/base/alloc.h"
#include "src/base/map.h"

#define LP_INDEX_GRAIN 16
#define LP_INDEX_SLOTS 256

struct lp_heap_index {
    struct lp_map pages; /* a page's number to its place in `numbers` plus 1 */
    LP_ARRAY(struct lp_index_page { uint32_t slots[LP_INDEX_SLOTS]; }) numbers;
};

/* 0 if the address has none. */
static inline uint32_t lp_heap_index_get(const struct lp_heap_index *index, uint64_t address) {
    uint64_t slot = address / LP_INDEX_GRAIN;
    uint32_t place = lp_map_get(&index->pages, slot / LP_INDEX_SLOTS);
    return place ? index->numbers.items[place - 1].slots[slot % LP_INDEX_SLOTS] : 0;
}

static inline void lp_heap_index_put(struct lp_heap_index *index, uint64_t address,
                                     uint32_t number) {
    uint64_t slot = address / LP_INDEX_GRAIN;
    uint32_t place = lp_map_get(&index->pages, slot / LP_INDEX_SLOTS);
    if (!place) {
        place = (uint32_t)index->numbers.count + 1;
        lp_map_put(&index->pages, slot / LP_INDEX_SLOTS, place);
    }
    LP_AT(index->numbers, place - 1)->slots[slot % LP_INDEX_SLOTS] = number;
}

static inline void lp_heap_index_free(struct lp_heap_index *index) {
    lp_map_free(&index->pages);
    free(index->numbers.items);
    *index = (struct lp_heap_index){0};
}

#endif
