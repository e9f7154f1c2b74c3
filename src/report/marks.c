#include "src/report/marks.h"

#include <fnmatch.h>
#include <string.h>

static void on_counter(struct lp_observer *observer, const char *name, double value) {
    struct lp_marks *marks = (struct lp_marks *)observer;
    uint64_t key = lp_hash_text(0, name);
    uint32_t number = lp_map_get(&marks->counter_index, key);
    if (!number) {
        *LP_APPEND(marks->counters) = (struct lp_counter_total){lp_copy(name), value, value, value};
        lp_map_put(&marks->counter_index, key, number = (uint32_t)marks->counters.count);
    }
    struct lp_counter_total *counter = &marks->counters.items[number - 1];
    counter->last = value;
    counter->min = LP_MIN(counter->min, value);
    counter->max = LP_MAX(counter->max, value);
}

bool lp_counter_is_heap(const char *name) {
    return fnmatch("Lua heap [0-9]*/[0-9]*", name, 0) == 0;
}

static void on_frame(struct lp_observer *observer, const struct lp_thread *thread,
                     uint64_t length) {
    (void)thread;
    lp_latency_add(&((struct lp_marks *)observer)->frames, length, observer->model->now);
}

static void trim_log(struct lp_marks *marks) {
    size_t dropped = 0;
    while (marks->log.count - dropped > LP_LOG_LINES || marks->log_bytes > LP_LOG_BYTES) {
        marks->log_bytes -= strlen(marks->log.items[dropped].text);
        free(marks->log.items[dropped++].text);
    }
    marks->log.count -= dropped;
    marks->log_dropped += dropped;
    if (dropped)
        memmove(marks->log.items, marks->log.items + dropped,
                marks->log.count * sizeof *marks->log.items);
}

static void on_log(struct lp_observer *observer, const struct lp_thread *thread,
                   const struct lp_coroutine *coroutine, const char *text) {
    struct lp_marks *marks = (struct lp_marks *)observer;
    *LP_APPEND(marks->log) =
        (struct lp_log_line){observer->model->now, coroutine ? coroutine->number : 0, thread->pid,
                             thread->tid, lp_copy(text)};
    marks->log_bytes += strlen(text);
    if (marks->log.count / 2 > LP_LOG_LINES || marks->log_bytes / 2 > LP_LOG_BYTES) trim_log(marks);
}

static void on_finish(struct lp_observer *observer) {
    trim_log((struct lp_marks *)observer);
}

void lp_marks_init(struct lp_marks *marks, struct lp_model *model) {
    *marks = (struct lp_marks){
        .observer = {.counter = on_counter, .frame = on_frame, .log = on_log, .finish = on_finish}};
    lp_model_observe(model, &marks->observer);
}

void lp_marks_free(struct lp_marks *marks) {
    LP_EACH (counter, marks->counters) free(counter->name);
    LP_EACH (line, marks->log) free(line->text);
    free(marks->counters.items);
    lp_latency_free(&marks->frames);
    free(marks->log.items);
    lp_map_free(&marks->counter_index);
}
