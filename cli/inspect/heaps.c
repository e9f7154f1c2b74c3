#include "cli/inspect/heaps.h"

#include "cli/inspect/inspect.h"
#include "cli/io/progress.h"
#include "src/wire/stamp.h"

#define MAX_NUMBERED_STATES 8 /* more are taken together */
#define OPENINGS 3
#define LISTINGS 4
#define LISTING_PATIENCE (500 * LP_MS)

static bool read_live(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    return lp_copy_from(((struct lp_live_memory *)memory)->pid, address, out, size) == size;
}

static uint64_t writable_bytes(const struct lp_maps *maps) {
    uint64_t bytes = 0;
    LP_EACH (mapping, maps->all)
        if (mapping->rights[1] == 'w') bytes += mapping->end - mapping->start;
    return bytes;
}

/* The process may have mapped more since its maps were read. */
bool lp_found_heap_open(struct lp_found_heap *heap, struct lp_inspection *inspection,
                        const struct lp_found_state *main) {
    heap->live = (struct lp_live_memory){{read_live}, inspection->reader};
    for (int try = 0; try < OPENINGS; try++) {
        heap->lua = (struct lp_lua_heap){.layout = inspection->runtimes.items[main->runtime].layout,
                                         .copy = &inspection->pages.memory,
                                         .live = &heap->live.memory,
                                         .main = main->address,
                                         .limit = 4 * writable_bytes(&inspection->maps)};
        if (lp_lua_heap_open(&heap->lua)) return true;
        lp_pages_forget(&inspection->pages);
    }
    return false;
}

/* Only a stack shows how a modified Lua lays out functions and strings, and the main thread may
 * have none. */
static void fit_layouts(struct lp_inspection *inspection) {
    bool is_fitted = true;
    LP_EACH (main, inspection->mains)
        is_fitted &= inspection->runtimes.items[main->runtime].layout.trust >= LP_TRUST_FUNCTIONS;
    if (is_fitted) return;
    struct lp_names names;
    lp_names_init(&names);
    struct lp_namer namer = {&names};
    lp_inspection_list(inspection, &namer);
    lp_namer_free(&namer);
    lp_names_free(&names);
}

/* A list breaks off where the collector has freed an object under the walk. */
static bool open_and_list(struct lp_heaps *heaps, struct lp_inspection *inspection,
                          const struct lp_found_state *main, struct lp_found_heap *heap) {
    uint64_t deadline = lp_monotonic() + LISTING_PATIENCE;
    for (int try = 1; lp_found_heap_open(heap, inspection, main); try++) {
        if (lp_heap_walk_list(&heaps->walk, &heap->lua) || try == LISTINGS ||
            lp_monotonic() > deadline)
            return true;
        lp_pages_forget(&inspection->pages);
    }
    return false;
}

void lp_heaps_read(struct lp_heaps *heaps, struct lp_inspection *inspection) {
    size_t count = inspection->mains.count;
    bool are_numbered = count > 1 && count <= MAX_NUMBERED_STATES;
    *heaps = (struct lp_heaps){.walk = {lp_progress}};
    fit_layouts(inspection);
    inspection->pages.is_roomy = true;
    for (size_t i = 0; i < count; i++) {
        struct lp_found_heap heap;
        if (!open_and_list(heaps, inspection, &inspection->mains.items[i], &heap)) {
            heaps->unknown++;
            continue;
        }
        heaps->uncounted += !heap.lua.counted;
        lp_heap_walk_add(&heaps->walk, &heap.lua,
                         lp_heap_step(LP_VIA_STATE, are_numbered ? i + 1 : 0));
    }
    lp_heap_walk_end(&heaps->walk);
}
