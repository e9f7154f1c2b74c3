#include "src/report/tree.h"

#define SLIGHT 100       /* a branch is shown if it has one part in this many of its tree */
#define FIGURES_WIDTH 30 /* about what the columns before the names take */

struct tree_branch {
    uint32_t stack;  /* one whose innermost frame is the branch's spot */
    uint32_t parent; /* branch 0 is above the roots */
    uint32_t depth;  /* 1 for a root */
    uint32_t first_child, next_sibling;
    struct lp_amount self, total;
    bool is_recursive;
};

struct tree {
    struct lp_printer *printer;
    const struct lp_names *names;
    bool of_callers;
    LP_ARRAY(struct tree_branch) branches;
    struct lp_map index; /* a parent and a spot to a branch */
    struct lp_table table;
    unsigned step; /* of the indentation */
    bool has_cut;  /* slight branches */
};

static struct tree new_tree(struct lp_printer *printer, bool of_callers) {
    struct tree tree = {printer, printer->angle.profile->names, of_callers};
    LP_APPEND(tree.branches)->stack = 0;
    return tree;
}

static enum lp_grouping grouping_under(const struct tree *tree, uint32_t parent) {
    return tree->of_callers && !parent ? LP_BY_FUNCTION : tree->printer->angle.by;
}

static uint32_t child_of(struct tree *tree, uint32_t parent, uint32_t stack) {
    uint64_t spot = lp_spot_key(tree->names, grouping_under(tree, parent), stack);
    uint64_t key = lp_mix(lp_mix(parent, 0), spot);
    if (!lp_map_get(&tree->index, key)) {
        lp_map_put(&tree->index, key, (uint32_t)tree->branches.count);
        struct tree_branch child = {stack, parent, tree->branches.items[parent].depth + 1};
        *LP_APPEND(tree->branches) = child;
    }
    return lp_map_get(&tree->index, key);
}

/* Whether two frames in a row share a branch: a function that calls itself, or one file's. All
 * nameless C functions look alike, so they never do. */
static bool is_repeat(const struct tree *tree, uint32_t frame, uint32_t other) {
    enum lp_grouping by = tree->printer->angle.by == LP_BY_FILE ? LP_BY_FILE : LP_BY_FUNCTION;
    const struct lp_function *function =
        lp_function_of(tree->names, lp_frame_of(tree->names, frame)->function);
    if (by == LP_BY_FUNCTION && function->origin == LP_FROM_C && !function->name)
        return frame == other;
    return lp_spot_key(tree->names, by, frame) == lp_spot_key(tree->names, by, other);
}

/* The outermost frame of the recursion that `stack` ends in. It reaches across frames that were
 * left out of a deep stack. */
static uint32_t start_of_recursion(const struct tree *tree, uint32_t stack) {
    uint32_t start = stack;
    for (uint32_t at = stack; at; at = lp_frame_of(tree->names, at)->caller) {
        uint32_t function = lp_frame_of(tree->names, at)->function;
        if (is_repeat(tree, at, stack))
            start = at;
        else if (lp_function_of(tree->names, function)->origin != LP_FROM_NOWHERE)
            break;
    }
    return start;
}

/* Adds an entry along `stack`, in which a recursion counts as its innermost frame. */
static void add_path(struct tree *tree, const struct lp_profile_entry *entry, uint32_t stack) {
    struct {
        uint32_t frame;
        bool is_recursive;
    } path[LP_MAX_DEPTH];
    uint32_t branch = 0;
    uint32_t doubtful = lp_doubtful_frame(tree->names, lp_stack_from(tree->printer->angle, entry));
    size_t depth = 0;
    for (uint32_t at = stack; at; depth++) {
        bool is_root_by_file = tree->of_callers && !depth && tree->printer->angle.by == LP_BY_FILE;
        uint32_t start = is_root_by_file ? at : start_of_recursion(tree, at);
        path[depth].frame = at;
        path[depth].is_recursive = start != at && tree->printer->angle.by != LP_BY_FILE;
        at = lp_frame_of(tree->names, start)->caller;
    }
    for (size_t i = 0; i < depth; i++) {
        size_t step = tree->of_callers ? i : depth - 1 - i;
        struct lp_amount amount =
            lp_amount_at(grouping_under(tree, branch), entry->cost, path[step].frame == doubtful);
        branch = child_of(tree, branch, path[step].frame);
        lp_amount_add(&tree->branches.items[branch].total, amount);
        tree->branches.items[branch].is_recursive |= path[step].is_recursive;
        if (!step) lp_amount_add(&tree->branches.items[branch].self, amount);
    }
}

struct rank {
    uint64_t total;
    uint32_t branch;
};

static int by_total(const void *left, const void *right) {
    const struct rank *a = left, *b = right;
    return a->total != b->total ? LP_DESCENDING(a->total, b->total)
                                : LP_DESCENDING(b->branch, a->branch);
}

/* Lists the children of each branch, the largest first. */
static void link_branches(struct tree *tree) {
    LP_ARRAY(struct rank) ranks = {0};
    struct tree_branch *all = tree->branches.items;
    for (uint32_t id = 1; id < tree->branches.count; id++)
        *LP_APPEND(ranks) = (struct rank){all[id].total.all, id};
    LP_SORT(ranks, by_total);
    while (ranks.count) {
        uint32_t id = ranks.items[--ranks.count].branch;
        all[id].next_sibling = all[all[id].parent].first_child;
        all[all[id].parent].first_child = id;
    }
    free(ranks.items);
}

static unsigned widest_indentation(const struct tree *tree) {
    return (unsigned)(tree->printer->screen.width - FIGURES_WIDTH) / 3;
}

/* A deep tree gets a narrow one. */
static unsigned indentation_step(const struct tree *tree) {
    LP_EACH (branch, tree->branches)
        if (branch->total.all >= tree->printer->angle.profile->total / SLIGHT &&
            2 * branch->depth > widest_indentation(tree) + 2)
            return 1;
    return 2;
}

/* Where the indentation would leave a name no room, the depth is written as a number. */
static char *indented_label(const struct tree *tree, const struct tree_branch *branch) {
    unsigned depth = branch->depth - 1, deepest = widest_indentation(tree) / tree->step;
    char number[24] = "";
    if (depth > deepest) snprintf(number, sizeof number, "[%u] ", depth);
    char *label = lp_spot_label(tree->names, grouping_under(tree, branch->parent), branch->stack);
    char *text = lp_format("%*s%s%s%s%s", (int)(tree->step * LP_MIN(depth, deepest)), "", number,
                           tree->of_callers && depth ? "< " : "", label,
                           branch->is_recursive ? " (recursive)" : "");
    free(label);
    return text;
}

static void add_row(struct tree *tree, const struct tree_branch *branch) {
    bool has_line = grouping_under(tree, branch->parent) == LP_BY_LINE;
    lp_add_amount(tree->printer, &tree->table, branch->total);
    lp_add_share(tree->printer, &tree->table, branch->total.all);
    if (!tree->of_callers) lp_add_amount(tree->printer, &tree->table, branch->self);
    lp_table_take(&tree->table, indented_label(tree, branch));
    lp_table_add(&tree->table, has_line ? lp_frame_source(tree->names, branch->stack) : "");
}

/* Adds a root, and its descendants that have at least `least`. */
static void add_rows(struct tree *tree, uint32_t root, uint64_t least) {
    const struct tree_branch *all = tree->branches.items;
    for (uint32_t at = root;;) {
        bool is_shown = at == root || all[at].total.all >= LP_MAX(least, 1);
        if (is_shown) add_row(tree, &all[at]);
        tree->has_cut |= !is_shown && all[at].total.all;
        if (is_shown && all[at].first_child) {
            at = all[at].first_child;
            continue;
        }
        while (at != root && !all[at].next_sibling) at = all[at].parent;
        if (at == root) return;
        at = all[at].next_sibling;
    }
}

static void begin_table(struct tree *tree) {
    struct lp_angle angle = tree->printer->angle;
    tree->table.alignment = tree->of_callers ? "rrps" : "rrrps";
    lp_table_add(&tree->table, "WITH CALLEES");
    lp_table_add(&tree->table, "SHARE");
    if (!tree->of_callers) lp_table_add(&tree->table, angle.profile->unit->self_heading);
    lp_table_add(&tree->table,
                 tree->of_callers ? "FUNCTION < CALLER" : lp_grouping_heading(angle.by));
    lp_table_add(&tree->table, angle.by == LP_BY_LINE ? "SOURCE" : "");
}

/* Each function's callers are measured against that function, and callees against the whole. */
static void print_and_free(struct tree *tree) {
    const struct tree_branch *all = tree->branches.items;
    link_branches(tree);
    tree->step = indentation_step(tree);
    begin_table(tree);
    for (uint32_t root = all[0].first_child; root; root = all[root].next_sibling) {
        uint64_t total = all[root].total.all, whole = tree->printer->angle.profile->total;
        if (total >= (tree->of_callers ? all[all[0].first_child].total.all : whole) / SLIGHT)
            add_rows(tree, root, (tree->of_callers ? total : whole) / SLIGHT);
        else
            tree->has_cut = true;
    }
    struct lp_screen screen = tree->printer->screen;
    if (tree->step == 1) screen.width += widest_indentation(tree); /* names matter more */
    lp_table_print(&tree->table, screen, tree->printer->out);
    if (tree->has_cut) lp_print_remark(tree->printer, lp_copy("Branches under 1% are left out."));
    free(tree->branches.items);
    lp_map_free(&tree->index);
}

void lp_print_callees(struct lp_printer *printer) {
    struct tree tree = new_tree(printer, false);
    LP_EACH (entry, printer->angle.profile->entries)
        add_path(&tree, entry, lp_stack_from(printer->angle, entry));
    print_and_free(&tree);
}

/* A function that is on a stack twice counts once, where it is innermost. */
void lp_print_callers(struct lp_printer *printer, const struct lp_map *chosen) {
    struct tree tree = new_tree(printer, true);
    LP_ARRAY(const struct lp_profile_entry *) last = {0}; /* by function */
    LP_EACH (entry, printer->angle.profile->entries)
        for (uint32_t at = lp_stack_from(printer->angle, entry); at;
             at = lp_frame_of(tree.names, at)->caller) {
            uint32_t function = lp_frame_of(tree.names, at)->function;
            if (!lp_map_get(chosen, function) || *LP_AT(last, function) == entry) continue;
            last.items[function] = entry;
            add_path(&tree, entry, at);
        }
    free(last.items);
    print_and_free(&tree);
}
