#include "src/report/annotations.h"

#include <fnmatch.h>
#include <string.h>

static void on_counter(struct lp_observer *observer, const char *name, double value) {
    struct lp_annotations *annotations = (struct lp_annotations *)observer;
    uint64_t key = lp_hash_text(0, name);
    uint32_t number = lp_map_get(&annotations->counter_index, key);
    if (!number) {
        *LP_APPEND(annotations->counters) =
            (struct lp_counter_total){lp_copy(name), value, value, value};
        lp_map_put(&annotations->counter_index, key,
                   number = (uint32_t)annotations->counters.count);
    }
    struct lp_counter_total *counter = &annotations->counters.items[number - 1];
    counter->last = value;
    counter->min = LP_MIN(counter->min, value);
    counter->max = LP_MAX(counter->max, value);
}

bool lp_counter_is_heap(const char *name) {
    return fnmatch("Lua heap [0-9]*/[0-9]*", name, 0) == 0;
}

static void on_game_frame(struct lp_observer *observer, const struct lp_thread *thread,
                          uint64_t length) {
    (void)thread;
    lp_latency_add(&((struct lp_annotations *)observer)->frames, length, observer->model->now);
}

static void trim_log(struct lp_annotations *annotations) {
    size_t dropped = 0;
    while (annotations->log.count - dropped > LP_LOG_LINES ||
           annotations->log_bytes > LP_LOG_BYTES) {
        annotations->log_bytes -= strlen(annotations->log.items[dropped].text);
        free(annotations->log.items[dropped++].text);
    }
    annotations->log.count -= dropped;
    annotations->log_dropped += dropped;
    if (dropped)
        memmove(annotations->log.items, annotations->log.items + dropped,
                annotations->log.count * sizeof *annotations->log.items);
}

static void on_log(struct lp_observer *observer, const struct lp_thread *thread,
                   const struct lp_coroutine *coroutine, const char *text) {
    struct lp_annotations *annotations = (struct lp_annotations *)observer;
    *LP_APPEND(annotations->log) =
        (struct lp_log_line){observer->model->now, coroutine ? coroutine->number : 0, thread->pid,
                             thread->tid, lp_copy(text)};
    annotations->log_bytes += strlen(text);
    if (annotations->log.count / 2 > LP_LOG_LINES || annotations->log_bytes / 2 > LP_LOG_BYTES)
        trim_log(annotations);
}

static void on_finish(struct lp_observer *observer) {
    trim_log((struct lp_annotations *)observer);
}

void lp_annotations_init(struct lp_annotations *annotations, struct lp_model *model) {
    *annotations = (struct lp_annotations){.observer = {.counter = on_counter,
                                                        .game_frame = on_game_frame,
                                                        .log = on_log,
                                                        .finish = on_finish}};
    lp_model_observe(model, &annotations->observer);
}

void lp_annotations_free(struct lp_annotations *annotations) {
    LP_EACH (counter, annotations->counters) free(counter->name);
    LP_EACH (line, annotations->log) free(line->text);
    free(annotations->counters.items);
    lp_latency_free(&annotations->frames);
    free(annotations->log.items);
    lp_map_free(&annotations->counter_index);
}
