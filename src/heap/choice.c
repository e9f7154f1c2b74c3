#include "src/heap/choice.h"

#define ALIKE_RATIO 4   /* a sibling is alike if it is no more than so many times lighter */
#define ALIKE_FIELDS 16 /* so many make a collection, under keys that are strings */
#define ALIKE_ENTRIES 4 /* or under other keys */
#define LINK_REACH 24   /* the steps within which a link comes again */
#define LINK_REPEATS 2

/* The objects on one path. There are several where states, or frames of a stack, use one name. */
struct path_group {
    LP_ARRAY(uint32_t) nodes[LP_LOOKS];
    uint64_t weight[LP_LOOKS], retained;
    const struct lp_branch *heaviest; /* of those there now */
};

struct path_family {
    LP_ARRAY(struct path_group) children;
    struct lp_map places; /* a step's identity to its place in `children` plus 1 */
};

struct choosing {
    struct lp_heap_paths *paths;
    const struct lp_heap_tree *const *trees;
    struct lp_heap_bar bar;
};

static void join(struct path_group *group, const struct lp_branch *all, uint32_t node,
                 enum lp_look look) {
    *LP_APPEND(group->nodes[look]) = node;
    group->weight[look] += all[node].weight;
    if (look != LP_NOW) return;
    group->retained += all[node].retained;
    if (!group->heaviest || all[node].weight > group->heaviest->weight)
        group->heaviest = &all[node];
}

/* Leaves out children that are too light to be chosen, or to be like one that is. */
static void gather(const struct choosing *choosing, const struct path_group *parent,
                   enum lp_look look, struct path_family *family) {
    const struct lp_branch *all = choosing->trees[look]->branches;
    uint64_t least = LP_MIN(choosing->bar.bytes, choosing->bar.growth) / ALIKE_RATIO /
                     parent->nodes[LP_NOW].count;
    LP_EACH (member, parent->nodes[look])
        for (uint32_t node = all[*member].child; node; node = all[node].sibling) {
            if (look == LP_NOW && all[node].weight < least && *member) continue;
            uint32_t place = lp_map_get(&family->places, all[node].identity);
            if (!place && look != LP_NOW) continue;
            if (!place) {
                place = (uint32_t)family->children.count + 1;
                lp_map_put(&family->places, all[node].identity, place);
            }
            join(LP_AT(family->children, place - 1), all, node, look);
        }
}

static int by_weight(const void *a, const void *b) {
    return LP_DESCENDING(((const struct path_group *)a)->weight[LP_NOW],
                         ((const struct path_group *)b)->weight[LP_NOW]);
}

static bool is_enough(const struct choosing *choosing, const struct path_group *group) {
    uint64_t now = group->weight[LP_NOW], before = group->weight[LP_BEFORE];
    return now >= choosing->bar.bytes || (now > before && now - before >= choosing->bar.growth);
}

/* The children are sorted by weight. */
static bool is_one_of_many(const struct path_family *family, const struct path_group *child) {
    size_t many = child->heaviest->step.kind == LP_VIA_FIELD ? ALIKE_FIELDS : ALIKE_ENTRIES;
    return family->children.count >= many &&
           family->children.items[many - 1].weight[LP_NOW] >= child->weight[LP_NOW] / ALIKE_RATIO;
}

/* Whether a step keeps coming on the heaviest way down from a branch. */
static bool recurs(const struct choosing *choosing, const struct lp_branch *branch,
                   uint64_t identity) {
    const struct lp_branch *all = choosing->trees[LP_NOW]->branches;
    unsigned repeats = 0;
    for (unsigned depth = 0; depth < LINK_REACH && branch->child; depth++) {
        branch = &all[branch->child];
        repeats += branch->identity == identity;
    }
    return repeats >= LINK_REPEATS;
}

/* In a tree, the way down from `left` may be all `right`. */
static bool is_link(const struct choosing *choosing, const struct path_family *family,
                    const struct lp_branch *child) {
    const struct lp_branch *first = family->children.items[0].heaviest;
    return recurs(choosing, child, child->identity) ||
           (recurs(choosing, first, first->identity) && recurs(choosing, child, first->identity));
}

/* Whether most of the child would outlive it, but not its parent. */
static bool shares_with_siblings(const struct path_group *parent, const struct path_group *child) {
    uint64_t shared = child->weight[LP_NOW] - child->retained;
    return shared > child->retained && parent->weight[LP_NOW] - parent->retained < shared / 2;
}

/* The names in a root are the program's own, and always tell more than the root does. */
static bool stands_out(const struct choosing *choosing, const struct path_group *parent,
                       const struct path_family *family, const struct path_group *child) {
    struct lp_heap_step step = child->heaviest->step;
    if (step.kind == LP_VIA_STATE) return true;
    if (!is_enough(choosing, child)) return false;
    bool in_root = parent->heaviest->step.kind >= LP_VIA_STATE;
    if (step.kind == LP_VIA_CELL ||
        (in_root && (step.kind == LP_VIA_FIELD || !lp_heap_step_is_entry(step))))
        return true;
    if (step.kind == LP_VIA_KEY && child->nodes[LP_NOW].count > parent->nodes[LP_NOW].count)
        return false;
    if (is_link(choosing, family, child->heaviest)) return false;
    return !lp_heap_step_is_entry(step) ||
           !(is_one_of_many(family, child) || (!in_root && shares_with_siblings(parent, child)));
}

static void free_group(struct path_group *group) {
    for (int look = 0; look < LP_LOOKS; look++) free(group->nodes[look].items);
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than LP_MAX_CHOSEN_DEPTH
static void descend(const struct choosing *choosing, const struct path_group *parent, uint32_t path,
                    unsigned depth) {
    struct path_family family = {0};
    if (depth == LP_MAX_CHOSEN_DEPTH) return;
    gather(choosing, parent, LP_NOW, &family);
    if (choosing->trees[LP_BEFORE]) gather(choosing, parent, LP_BEFORE, &family);
    lp_map_free(&family.places);
    LP_SORT(family.children, by_weight);
    LP_EACH (child, family.children)
        if (stands_out(choosing, parent, &family, child))
            descend(choosing, child, lp_heap_paths_choose(choosing->paths, path, child->heaviest),
                    depth + 1);
    LP_EACH (child, family.children) free_group(child);
    free(family.children.items);
}

void lp_heap_choose(struct lp_heap_paths *paths, const struct lp_heap_tree *const trees[LP_LOOKS],
                    struct lp_heap_bar bar) {
    struct path_group root = {0};
    join(&root, trees[LP_NOW]->branches, 0, LP_NOW);
    if (trees[LP_BEFORE]) join(&root, trees[LP_BEFORE]->branches, 0, LP_BEFORE);
    descend(&(struct choosing){paths, trees, bar}, &root, 0, 0);
    free_group(&root);
}
