#include "src/export/picture.h"

#include <string.h>

double lp_picture_column(const struct lp_picture *picture, uint64_t time) {
    uint64_t length = LP_MAX(picture->window.end - picture->window.begin, 1);
    return (double)(time - picture->window.begin) * LP_PICTURE_COLUMNS / (double)length;
}

static struct lp_picture_row *row_of(struct lp_observer *observer, uint64_t ordinal) {
    struct lp_picture *picture = (struct lp_picture *)observer;
    uint32_t number = lp_map_get(&picture->plan->row_index, ordinal);
    return number ? &picture->rows.items[number - 1] : NULL;
}

/* Adds the part of each column that a time covers to every `stride`th of `shares`. */
static void cover(const struct lp_picture *picture, uint64_t begin, uint64_t end, double *shares,
                  size_t stride) {
    double left = lp_picture_column(picture, begin), right = lp_picture_column(picture, end);
    right = LP_MIN(right, LP_PICTURE_COLUMNS);
    for (int column = (int)LP_MIN(left, right); column < right; column++)
        shares[(size_t)column * stride] += LP_MIN(right, column + 1) - LP_MAX(left, column);
}

static void paint(struct lp_observer *observer, uint64_t ordinal, const struct lp_span *span) {
    struct lp_picture_row *row = row_of(observer, ordinal);
    if (!row) return;
    row->state_ns[span->state] += span->end - span->begin;
    cover((struct lp_picture *)observer, span->begin, span->end,
          (double *)row->shares + span->state, LP_STATE_COUNT);
}

static void on_zone(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_zone_span *span) {
    struct lp_picture *picture = (struct lp_picture *)observer;
    (void)thread, (void)coroutine;
    for (size_t i = 0; i < picture->zone_count; i++)
        if (picture->zones[i].total->path == span->path)
            cover(picture, span->begin, span->end, picture->zones[i].shares, 1);
}

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    paint(observer, thread->ordinal, span);
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    paint(observer, coroutine->ordinal, span);
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_picture_row *row = row_of(observer, thread->ordinal);
    if (!row) return;
    row->pid = thread->pid;
    row->number = (uint32_t)thread->tid;
    row->end = observer->model->now;
    memcpy(row->name, thread->name, sizeof row->name);
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct lp_picture_row *row = row_of(observer, coroutine->ordinal);
    if (!row) return;
    row->is_coroutine = true;
    row->pid = coroutine->pid;
    row->number = coroutine->number;
    row->body = lp_frame_of(&observer->model->names, coroutine->body)->function;
    row->label = coroutine->label;
    row->stack = coroutine->stack;
    row->failed = fate == LP_FATE_FAILED;
    row->end = observer->model->now;
}

static int by_birth(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_picture_row *)b)->ordinal,
                         ((const struct lp_picture_row *)a)->ordinal);
}

/* The list is a tree in which no zone is longer than the one around it, so the shortest that comes
 * last is always a leaf. */
static void choose_zones(struct lp_picture *picture, const struct lp_zones *zones) {
    const struct lp_zone_total *kept[LP_PICTURE_ZONES + 1];
    size_t count = 0;
    LP_EACH (zone, zones->list) {
        size_t least = 0;
        kept[count++] = zone;
        if (count <= LP_PICTURE_ZONES) continue;
        for (size_t i = 1; i < count; i++)
            if (kept[i]->wall.total_ns <= kept[least]->wall.total_ns) least = i;
        for (count--; least < count; least++) kept[least] = kept[least + 1];
    }
    for (size_t i = 0; i < count; i++) picture->zones[i].total = kept[i];
    picture->zone_count = count;
    picture->all_zones = zones->list.count;
}

char *lp_picture_take(struct lp_picture *picture, struct lp_recording *recording,
                      struct lp_window window, const struct lp_plan *plan,
                      const struct lp_zones *zones) {
    struct lp_model model;
    *picture = (struct lp_picture){.observer = {.thread_span = on_thread_span,
                                                .coroutine_span = on_coroutine_span,
                                                .zone = on_zone,
                                                .thread_end = on_thread_end,
                                                .coroutine_end = on_coroutine_end},
                                   .plan = plan,
                                   .window = plan->observer.model->window};
    LP_EACH (planned, plan->rows) LP_APPEND(picture->rows)->ordinal = planned->ordinal;
    choose_zones(picture, zones);
    lp_model_init(&model, window);
    lp_model_observe(&model, &picture->observer);
    char *problem = lp_replay(recording, &model);
    lp_model_free(&model);
    picture->observer.model = NULL;
    LP_SORT(picture->rows, by_birth);
    return problem;
}
