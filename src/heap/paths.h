/* paths.h: the paths of a heap with siblings folded, so that one path may stand for many objects.
 *
 * A few paths are *chosen*: each leads to an object that is worth a row. Every other object lies
 * under the nearest chosen path on its way, its *owner*, on a path in which the keys of large
 * tables are left out and links that repeat are taken once. Two looks at a heap share their paths.
 */
#ifndef LP_HEAP_PATHS_H
#define LP_HEAP_PATHS_H

#include "src/base/map.h"
#include "src/heap/steps.h"
#include "src/heap/tree.h"

#define LP_MAX_CHOSEN_DEPTH 32
#define LP_MAX_FOLDED_DEPTH 16
#define LP_MANY_ENTRIES 32 /* a table with so many is a collection, and no record */

enum lp_look { LP_NOW, LP_BEFORE, LP_LOOKS };

struct lp_heap_path {
    struct lp_path_step last;
    uint64_t identity; /* of that step */
    uint32_t parent, owner;
    uint8_t depth;            /* below its owner */
    bool is_shared;           /* its objects would outlive its owner's */
    uint64_t count, entries;  /* of the objects that it leads to now */
    uint64_t bytes[LP_LOOKS]; /* of those objects alone */
};

/* Path 0 is the root's. A path comes after its parent. */
struct lp_heap_paths {
    LP_ARRAY(struct lp_heap_path) all;
    struct lp_map chosen, folded; /* a parent and a step, to a path */
};

/* Returns the new path. */
uint32_t lp_heap_paths_choose(struct lp_heap_paths *paths, uint32_t parent,
                              const struct lp_branch *branch);

/* Puts each object on a path, and adds up their sizes. Returns the paths by node, to be freed. */
uint32_t *lp_heap_paths_fill(struct lp_heap_paths *paths, const struct lp_heap_tree *tree,
                             enum lp_look look);

/* The last step of the path that leads through `from`'s object. */
struct lp_path_step lp_folded_step(const struct lp_heap_tree *tree, uint32_t from,
                                   struct lp_heap_step step);

/* A path in words, and then `more` unless that is NULL. The caller frees it. */
char *lp_heap_path_text(const struct lp_heap_paths *paths, struct lp_memory *memory, uint32_t path,
                        const struct lp_path_step *more);

void lp_heap_paths_free(struct lp_heap_paths *paths);

#endif
