/* choice.h: which paths are worth a row.
 *
 * From the roots it goes down into each child that holds enough or has grown enough. It stops at a
 * collection whose entries are alike, at a linked structure, and at an object whose fields share
 * what they hold.
 */
#ifndef LP_HEAP_CHOICE_H
#define LP_HEAP_CHOICE_H

#include "src/heap/paths.h"

/* What is enough. */
struct lp_heap_bar {
    uint64_t bytes, growth;
};

/* `trees[LP_BEFORE]` may be NULL. */
void lp_heap_choose(struct lp_heap_paths *paths, const struct lp_heap_tree *const trees[LP_LOOKS],
                    struct lp_heap_bar bar);

#endif
