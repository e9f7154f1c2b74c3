/* heaps.h: reads the objects of an inspected process. */
#ifndef LP_INSPECT_HEAPS_H
#define LP_INSPECT_HEAPS_H

#include "cli/inspect/inspection.h"
#include "src/heap/walk.h"

/* Reads a process with a system call each time. */
struct lp_live_memory {
    struct lp_memory memory;
    pid_t pid;
};

struct lp_found_heap {
    struct lp_lua_heap lua;
    struct lp_live_memory live;
};

/* The heap of a main thread, through the inspection's pages. False if its layout is unknown. */
bool lp_found_heap_open(struct lp_found_heap *heap, struct lp_inspection *inspection,
                        const struct lp_found_state *main);

struct lp_heaps {
    struct lp_heap_walk walk;
    size_t unknown;   /* states whose objects have no known layout */
    size_t uncounted; /* states whose own count of bytes was not found */
};

/* Walks all states. The inspection's pages then hold the texts of the graph's steps. */
void lp_heaps_read(struct lp_heaps *heaps, struct lp_inspection *inspection);

#endif
