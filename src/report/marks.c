#include "src/report/marks.h"

#include <fnmatch.h>
#include <string.h>

#define PRECISION                                                                                  \
    8 /* a bucket of the histogram holds lengths that agree in so many bits and one                \
       */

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

static size_t bucket_of(uint64_t ns) {
    unsigned shift = ns >> (PRECISION + 1) ? 63 - PRECISION - (unsigned)__builtin_clzll(ns) : 0;
    return ((size_t)shift << PRECISION) + (ns >> shift);
}

static uint64_t middle_of(size_t bucket) {
    size_t shift = bucket >> (PRECISION + 1) ? (bucket >> PRECISION) - 1 : 0;
    return ((bucket - (shift << PRECISION)) << shift) + (UINT64_C(1) << shift) / 2;
}

static void on_frame(struct lp_observer *observer, const struct lp_thread *thread,
                     uint64_t length) {
    struct lp_frame_times *frames = &((struct lp_marks *)observer)->frames;
    (void)thread;
    ++*LP_AT(frames->histogram, bucket_of(length));
    frames->count++;
    frames->total_ns += length;
    if (length < frames->max_ns) return;
    frames->max_ns = length;
    frames->worst_end = observer->model->now;
}

uint64_t lp_frame_percentile(const struct lp_frame_times *frames, unsigned percent) {
    uint64_t rank = (frames->count * percent + 99) / 100, seen = 0;
    if (rank == frames->count) return frames->max_ns;
    size_t bucket = 0;
    while ((seen += frames->histogram.items[bucket]) < rank) bucket++;
    uint64_t middle = middle_of(bucket);
    return LP_MIN(middle, frames->max_ns);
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
    free(marks->frames.histogram.items);
    free(marks->log.items);
    lp_map_free(&marks->counter_index);
}
