#include "src/report/zones.h"

#include <sys/wait.h>

#include "src/base/text.h"

#define LABEL_DEPTH 6

const char *lp_zone_name(const struct lp_names *names, uint32_t path) {
    return lp_text_of(names, lp_function_of(names, lp_frame_of(names, path)->function)->name);
}

/* "outer > inner", for the caller to free. */
static char *label_of(const struct lp_names *names, uint32_t path) {
    char *label = lp_copy(lp_zone_name(names, path));
    for (int depth = 1; depth <= LABEL_DEPTH && (path = lp_frame_of(names, path)->caller);
         depth++) {
        char *longer =
            lp_format("%s > %s", depth < LABEL_DEPTH ? lp_zone_name(names, path) : "...", label);
        free(label);
        label = longer;
    }
    return label;
}

static struct lp_zone_total *total_of(struct lp_zones *zones, uint32_t path) {
    uint32_t *number = LP_AT(zones->numbers, path);
    if (!*number) {
        LP_APPEND(zones->list)->path = path;
        *number = (uint32_t)zones->list.count;
    }
    return &zones->list.items[*number - 1];
}

static void on_zone(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_zone_span *span) {
    struct lp_zone_total *total = total_of((struct lp_zones *)observer, span->path);
    (void)thread, (void)coroutine;
    lp_tally_add(&total->wall, span->end - span->begin);
    if (span->ending < LP_ZONE_OUTLIVED)
        lp_latency_add(&total->latency, span->end - span->begin, span->end);
    total->cpu_ns += span->cpu_ns;
    total->endings[span->ending]++;
    total->on_gpu = span->on_gpu;
}

/* Two paths are ordered as their two zones just within all that they share. */
static int in_tree_order(const void *left, const void *right, void *data) {
    const struct lp_zones *zones = data;
    const struct lp_frame *all = zones->observer.model->names.stacks.items;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int by_depth = LP_DESCENDING(all[b].depth, all[a].depth);
    while (all[a].depth > all[b].depth) a = all[a].caller;
    while (all[b].depth > all[a].depth) b = all[b].caller;
    if (a == b) return by_depth;
    while (all[a].caller != all[b].caller) a = all[a].caller, b = all[b].caller;
    uint32_t first = zones->numbers.items[a], second = zones->numbers.items[b];
    uint64_t first_ns = first ? zones->list.items[first - 1].wall.total_ns : 0;
    uint64_t second_ns = second ? zones->list.items[second - 1].wall.total_ns : 0;
    return first_ns != second_ns ? LP_DESCENDING(first_ns, second_ns) : LP_DESCENDING(b, a);
}

static void on_finish(struct lp_observer *observer) {
    struct lp_zones *zones = (struct lp_zones *)observer;
    size_t count = zones->list.count;
    if (!count) return;
    uint32_t *paths = lp_alloc(count * sizeof *paths);
    struct lp_zone_total *sorted = lp_alloc(zones->list.capacity * sizeof *sorted);
    for (size_t i = 0; i < count; i++) paths[i] = zones->list.items[i].path;
    qsort_r(paths, count, sizeof *paths, in_tree_order, zones);
    for (size_t i = 0; i < count; i++) sorted[i] = *total_of(zones, paths[i]);
    free(zones->list.items);
    zones->list.items = sorted;
    free(paths);
}

static void warn_of(const struct lp_zones *zones, struct lp_model *model,
                    enum lp_zone_ending ending, const char *what, const char *remedy) {
    const struct lp_zone_total *worst = zones->list.items;
    uint64_t count = 0;
    LP_EACH (zone, zones->list) {
        count += zone->endings[ending];
        if (zone->endings[ending] >= worst->endings[ending]) worst = zone;
    }
    if (!count) return;
    char *label = label_of(&model->names, worst->path);
    lp_run_warn(&model->run, "%s zone%s %s, %s \"%s\".%s", lp_show_count(count).text,
                count == 1 ? " was" : "s were", what,
                count == worst->endings[ending] ? "namely" : "among them", label, remedy);
    free(label);
}

void lp_zones_warn(const struct lp_zones *zones, struct lp_model *model) {
    const char *remedy = " Look for an unbalanced begin_zone.";
    warn_of(zones, model, LP_ZONE_FAILED, "closed by an error", "");
    if (!model->run.lost)
        warn_of(zones, model, LP_ZONE_UNBALANCED,
                "left open, and closed with an outer zone or a coroutine", remedy);
    if (model->run.has_status && WIFEXITED(model->run.wait_status) && !model->is_cut_short)
        warn_of(zones, model, LP_ZONE_OUTLIVED, "still open when a thread or the program ended",
                remedy);
}

void lp_zones_init(struct lp_zones *zones, struct lp_model *model) {
    *zones = (struct lp_zones){.observer = {.zone = on_zone, .finish = on_finish}};
    lp_model_observe(model, &zones->observer);
}

void lp_zones_free(struct lp_zones *zones) {
    LP_EACH (zone, zones->list) lp_latency_free(&zone->latency);
    free(zones->list.items);
    free(zones->numbers.items);
}
