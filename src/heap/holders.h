/* holders.h: who holds a heap, as rows that do not overlap. */
#ifndef LP_HEAP_HOLDERS_H
#define LP_HEAP_HOLDERS_H

#include "src/heap/tree.h"

struct lp_holder {
    char *path;
    char *mostly;   /* a longer path under which more than half of the bytes lie, or NULL */
    char *also;     /* another path that holds the same objects, or NULL */
    uint64_t bytes; /* that the objects at `path` alone keep alive, but for those of other rows */
    uint64_t count; /* of the siblings that are folded into the row */
    int64_t grown;
};

struct lp_holders {
    LP_ARRAY(struct lp_holder) rows; /* by growth, and then by size */
    struct lp_holder others;         /* all that are too small for a row; it has no path */
};

/* `before` is an earlier look, or NULL. `memory` has the texts of the steps in `now`. */
void lp_holders_find(struct lp_holders *holders, const struct lp_heap_tree *now,
                     const struct lp_heap_tree *before, struct lp_memory *memory);
void lp_holders_free(struct lp_holders *holders);

#endif
