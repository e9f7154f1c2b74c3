/* walk.h: marks what a Lua state can reach, as its collector would, but from outside.
 *
 * An object is read from the copy of the memory. If it makes no sense there, it is read again as it
 * is now. One that still makes none is counted, and holds nothing.
 */
#ifndef LP_HEAP_WALK_H
#define LP_HEAP_WALK_H

#include "src/heap/graph.h"
#include "src/heap/index.h"

struct lp_heap_totals {
    uint64_t counted; /* by the states themselves; for one that does not say, what was read */
    uint64_t reachable, garbage;
    uint64_t external; /* the part of those two that Lua does not count */
    uint64_t objects;  /* that are reachable */
    uint64_t gone;     /* references that led to no object */
    uint64_t torn;     /* objects that could not be read */
};

/* Start it zeroed, but for `progress`, which may be NULL. */
struct lp_heap_walk {
    lp_heap_progress_fn *progress;
    struct lp_heap_graph graph;
    struct lp_heap_totals totals;
    struct lp_heap_index index;         /* an object's node */
    LP_ARRAY(struct lp_object) objects; /* by node */
    LP_ARRAY(struct lp_object) listed, fixed;
};

/* Notes all the objects of an opened heap, which also brings most of them into the copy. Returns
 * false if it has missed some. Another call starts anew. */
bool lp_heap_walk_list(struct lp_heap_walk *walk, struct lp_lua_heap *heap);

/* Adds the heap that was last listed to the graph and the totals. `step` leads to it. */
void lp_heap_walk_add(struct lp_heap_walk *walk, struct lp_lua_heap *heap,
                      struct lp_heap_step step);

/* Makes no graph, and stops once it has reached all of `threads`. Those that run are roots. */
void lp_heap_walk_seek(struct lp_heap_walk *walk, struct lp_lua_heap *heap, const uint64_t *threads,
                       size_t count);

bool lp_heap_walk_has_reached(const struct lp_heap_walk *walk, uint64_t address);

/* Frees all but the graph, and keeps the totals. */
void lp_heap_walk_end(struct lp_heap_walk *walk);

#endif
