#include "src/heap/paths.h"

#define MANY_NAMES 1024 /* up to here, globals and modules keep their names */
#define ANY_ENTRY 1     /* in place of an identity */

static uint64_t key_of(uint32_t parent, uint64_t identity, bool is_shared) {
    return lp_mix(lp_mix(identity, parent), is_shared);
}

uint32_t lp_heap_paths_choose(struct lp_heap_paths *paths, uint32_t parent,
                              const struct lp_branch *branch) {
    (void)LP_AT(paths->all, 0);
    uint32_t path = (uint32_t)paths->all.count;
    *LP_APPEND(paths->all) = (struct lp_heap_path){{branch->step}, branch->identity, parent, path};
    lp_map_put(&paths->chosen, key_of(parent, branch->identity, false), path);
    return path;
}

struct lp_path_step lp_folded_step(const struct lp_heap_tree *tree, uint32_t from,
                                   struct lp_heap_step step) {
    bool is_root = tree->branches[from].step.kind >= LP_VIA_STATE;
    bool is_record =
        tree->graph.nodes.items[from].entries < (is_root ? MANY_NAMES : LP_MANY_ENTRIES);
    return (struct lp_path_step){step, .is_any = lp_heap_step_is_entry(step) &&
                                                 !(step.kind == LP_VIA_FIELD && is_record)};
}

/* The earlier part of a path that ends in the same named step, or 0. */
static uint32_t earlier_link(const struct lp_heap_paths *paths, const struct lp_heap_path *wanted) {
    const struct lp_heap_path *all = paths->all.items;
    if (wanted->last.is_any || !lp_heap_step_has_name(wanted->last.step)) return 0;
    for (uint32_t at = wanted->parent; all[at].depth; at = all[at].parent)
        if (all[at].identity == wanted->identity && all[at].is_shared == wanted->is_shared)
            return at;
    return 0;
}

/* At the greatest depth a path ends, and takes in all that lies below. */
static uint32_t add_folded(struct lp_heap_paths *paths, struct lp_heap_path wanted) {
    uint32_t path = earlier_link(paths, &wanted);
    bool starts_sharing = wanted.is_shared && !paths->all.items[wanted.parent].is_shared;
    if (path) {
        paths->all.items[path].last.repeats = true;
        return path;
    }
    if (wanted.depth > LP_MAX_FOLDED_DEPTH && !starts_sharing) return wanted.parent;
    *LP_APPEND(paths->all) = wanted;
    return (uint32_t)paths->all.count - 1;
}

/* An object's dominator lies on its way from the root. If that is above the owner, or the object
 * before it is shared already, then the owner does not keep it alive alone. */
static uint32_t path_of(struct lp_heap_paths *paths, const struct lp_heap_tree *tree,
                        const uint32_t *known, uint32_t node) {
    const struct lp_branch *branch = &tree->branches[node];
    uint32_t parent = known[branch->parent];
    const struct lp_heap_path *above = &paths->all.items[parent];
    uint32_t path =
        above->depth ? 0 : lp_map_get(&paths->chosen, key_of(parent, branch->identity, false));
    if (path) return path;
    struct lp_path_step step = lp_folded_step(tree, branch->parent, branch->step);
    uint64_t identity = step.is_any ? ANY_ENTRY : branch->identity;
    bool is_shared =
        above->is_shared || paths->all.items[known[tree->dominators[node]]].owner != above->owner;
    uint64_t key = key_of(parent, identity, is_shared);
    path = lp_map_get(&paths->folded, key);
    if (path) return path;
    path = add_folded(paths, (struct lp_heap_path){step, identity, parent, above->owner,
                                                   (uint8_t)(above->depth + 1), is_shared});
    lp_map_put(&paths->folded, key, path);
    return path;
}

uint32_t *lp_heap_paths_fill(struct lp_heap_paths *paths, const struct lp_heap_tree *tree,
                             enum lp_look look) {
    uint32_t *known = lp_alloc(tree->graph.nodes.count * sizeof *known);
    (void)LP_AT(paths->all, 0);
    for (size_t i = 1; i < tree->graph.nodes.count; i++) {
        uint32_t node = tree->order[i];
        known[node] = path_of(paths, tree, known, node);
        struct lp_heap_path *path = &paths->all.items[known[node]];
        path->bytes[look] += tree->graph.nodes.items[node].bytes;
        if (look != LP_NOW) continue;
        path->count++;
        path->entries += tree->graph.nodes.items[node].entries;
    }
    return known;
}

char *lp_heap_path_text(const struct lp_heap_paths *paths, struct lp_memory *memory, uint32_t path,
                        const struct lp_path_step *more) {
    struct lp_path_step steps[LP_MAX_CHOSEN_DEPTH + LP_MAX_FOLDED_DEPTH + 2];
    size_t first = LP_COUNT(steps);
    if (more) steps[--first] = *more;
    for (; path && first; path = paths->all.items[path].parent)
        steps[--first] = paths->all.items[path].last;
    return lp_path_text(memory, steps + first, LP_COUNT(steps) - first);
}

void lp_heap_paths_free(struct lp_heap_paths *paths) {
    free(paths->all.items);
    lp_map_free(&paths->chosen);
    lp_map_free(&paths->folded);
}
