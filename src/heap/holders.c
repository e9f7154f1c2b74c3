/* holders.c: a row is a chosen path, or the first shared path below one. */
#include "src/heap/holders.h"

#include "src/heap/choice.h"

#define SHARE_OF_HEAP 200   /* a row has at least this part of the heap, */
#define SHARE_OF_GROWTH 100 /* or of its growth */
#define LEAST_GROWTH 1024

/* Of a path, with the paths below it that belong to the same row. */
struct path_sum {
    uint64_t bytes[LP_LOOKS];
    uint32_t heaviest;                /* its child with the most bytes, or 0 */
    const struct lp_heap_edge *other; /* to one of its objects, from elsewhere */
};

struct holder_search {
    const struct lp_heap_tree *tree;
    struct lp_memory *memory;
    struct lp_heap_paths paths;
    uint32_t *path_of;     /* by node */
    struct path_sum *sums; /* by path */
};

static bool starts_row(const struct lp_heap_paths *paths, uint32_t path) {
    const struct lp_heap_path *own = &paths->all.items[path];
    return !own->depth || (own->is_shared && !paths->all.items[own->parent].is_shared);
}

static void add_up(struct holder_search *finding) {
    const struct lp_heap_paths *paths = &finding->paths;
    struct path_sum *sums = finding->sums = lp_alloc(paths->all.count * sizeof *sums);
    for (uint32_t path = (uint32_t)paths->all.count - 1; path > 0; path--) {
        struct path_sum *own = &sums[path], *parent = &sums[paths->all.items[path].parent];
        for (int look = 0; look < LP_LOOKS; look++)
            own->bytes[look] += paths->all.items[path].bytes[look];
        if (starts_row(paths, path)) continue;
        for (int look = 0; look < LP_LOOKS; look++) parent->bytes[look] += own->bytes[look];
        if (own->bytes[LP_NOW] > sums[parent->heaviest].bytes[LP_NOW]) parent->heaviest = path;
    }
}

static bool is_within(const struct lp_heap_paths *paths, uint32_t path, uint32_t outer) {
    while (path > outer) path = paths->all.items[path].parent;
    return path == outer;
}

/* For a chosen object only another table is worth naming: most are also some function's upvalue. */
static void find_other_holders(struct holder_search *finding) {
    const struct lp_heap_paths *paths = &finding->paths;
    const struct lp_heap_tree *tree = finding->tree;
    LP_EACH (edge, tree->graph.edges) {
        uint32_t path = finding->path_of[edge->to], from = finding->path_of[edge->from];
        const struct lp_heap_path *held = &paths->all.items[path];
        const struct lp_heap_edge **other = &finding->sums[path].other;
        if (!starts_row(paths, path) || edge->from == tree->branches[edge->to].parent ||
            (*other && lp_heap_step_cost((*other)->step) <= lp_heap_step_cost(edge->step)))
            continue;
        bool is_telling = held->is_shared ? edge->step.kind != LP_VIA_EPHEMERON
                                          : lp_heap_step_is_entry(edge->step) &&
                                                held->last.step.kind < LP_VIA_STATE;
        if (is_telling && !is_within(paths, from, held->owner)) *other = edge;
    }
}

static char *other_holder(const struct holder_search *finding, const struct lp_heap_edge *edge) {
    if (!edge) return NULL;
    struct lp_path_step last = lp_folded_step(finding->tree, edge->from, edge->step);
    return lp_heap_path_text(&finding->paths, finding->memory, finding->path_of[edge->from], &last);
}

/* Sets `count` and `mostly`, from the paths below that have most of the row's bytes. */
static void look_inside(const struct holder_search *finding, uint32_t path, struct lp_holder *row) {
    const struct lp_heap_path *all = finding->paths.all.items, *own = &all[path];
    bool is_collection = !own->is_shared && own->entries >= LP_MANY_ENTRIES * own->count;
    bool is_counted = is_collection || (own->is_shared && own->count > 1);
    uint32_t telling = 0;
    row->count = is_collection ? own->entries : own->count;
    for (uint32_t at = path;
         (at = finding->sums[at].heaviest) && finding->sums[at].bytes[LP_NOW] > row->bytes / 2;) {
        if (!is_counted && all[at].count > own->count) row->count = all[at].count;
        is_counted |= all[at].count > own->count;
        if (all[at].parent != path || !all[at].last.is_any) telling = at;
    }
    if (telling) row->mostly = lp_heap_path_text(&finding->paths, finding->memory, telling, NULL);
}

/* What a state has beside its roots is the interpreter's own. */
static void describe(const struct holder_search *finding, uint32_t path, struct lp_holder *row) {
    struct lp_path_step internal = {lp_heap_step(LP_VIA_INTERNAL, 0), false, false};
    bool is_state = finding->paths.all.items[path].last.step.kind == LP_VIA_STATE;
    row->path =
        lp_heap_path_text(&finding->paths, finding->memory, path, is_state ? &internal : NULL);
    row->also = other_holder(finding, finding->sums[path].other);
    row->count = finding->paths.all.items[path].count;
    if (!is_state) look_inside(finding, path, row);
}

static void make_rows(const struct holder_search *finding, struct lp_heap_bar bar, bool has_growth,
                      struct lp_holders *holders) {
    for (uint32_t path = 1; path < finding->paths.all.count; path++) {
        const uint64_t *bytes = finding->sums[path].bytes;
        if (!starts_row(&finding->paths, path)) continue;
        struct lp_holder row = {.bytes = bytes[LP_NOW]};
        if (has_growth) row.grown = (int64_t)(bytes[LP_NOW] - bytes[LP_BEFORE]);
        if (row.bytes && (row.bytes >= bar.bytes || (uint64_t)llabs(row.grown) >= bar.growth)) {
            describe(finding, path, &row);
            *LP_APPEND(holders->rows) = row;
        } else {
            holders->others.bytes += row.bytes;
            holders->others.grown += row.grown;
        }
    }
}

static int by_rank(const void *first, const void *second) {
    const struct lp_holder *a = first, *b = second;
    if (a->grown != b->grown) return LP_DESCENDING(a->grown, b->grown);
    return a->bytes != b->bytes ? LP_DESCENDING(a->bytes, b->bytes) : strcmp(a->path, b->path);
}

static struct lp_heap_bar bar_for(const struct lp_heap_tree *now,
                                  const struct lp_heap_tree *before) {
    uint64_t bytes = now->branches[0].weight;
    struct lp_heap_bar bar = {bytes / SHARE_OF_HEAP + 1, UINT64_MAX};
    if (!before) return bar;
    uint64_t growth = bytes - LP_MIN(bytes, before->branches[0].weight);
    bar.growth = LP_MAX(growth / SHARE_OF_GROWTH, LEAST_GROWTH);
    return bar;
}

void lp_holders_find(struct lp_holders *holders, const struct lp_heap_tree *now,
                     const struct lp_heap_tree *before, struct lp_memory *memory) {
    struct holder_search finding = {now, memory};
    struct lp_heap_bar bar = bar_for(now, before);
    *holders = (struct lp_holders){0};
    lp_heap_choose(&finding.paths, (const struct lp_heap_tree *[]){now, before}, bar);
    finding.path_of = lp_heap_paths_fill(&finding.paths, now, LP_NOW);
    if (before) free(lp_heap_paths_fill(&finding.paths, before, LP_BEFORE));
    add_up(&finding);
    find_other_holders(&finding);
    make_rows(&finding, bar, before != NULL, holders);
    LP_SORT(holders->rows, by_rank);
    free(finding.path_of);
    free(finding.sums);
    lp_heap_paths_free(&finding.paths);
}

void lp_holders_free(struct lp_holders *holders) {
    LP_EACH (row, holders->rows) {
        free(row->path);
        free(row->mostly);
        free(row->also);
    }
    free(holders->rows.items);
}
