#include "src/view/annotations.h"

#include <inttypes.h>
#include <string.h>

#define FIRST_GRAIN UINT64_C(1000) /* nanoseconds */
#define LOG_BYTES_A_LINE 80        /* on average, when the log has as many lines as fit */

struct value {
    uint64_t time, until; /* of the first and the last that were joined */
    double last, low, high;
};

struct lp_view_counter {
    char *name;
    LP_ARRAY(struct value) values;
};

static void write_run(struct lp_view_annotations *annotations) {
    struct lp_game_frame_run run = annotations->run;
    struct lp_bytes *bytes = &annotations->sheet->parts[LP_PART_FRAMES];
    LP_PUT_NUMBERS(bytes, run.end - annotations->last_run_end, run.end - run.begin, run.count);
    if (run.count > 1) LP_PUT_NUMBERS(bytes, run.worst, run.end - run.worst_end);
    lp_put_number(bytes, (uint32_t)run.worst_tid);
    annotations->last_run_end = run.end;
    annotations->run = (struct lp_game_frame_run){0};
}

/* A frame may have begun before the recording, where that has lost its start. Its begin then wraps
 * around, and its length is still right. */
static void add_frame(struct lp_view_annotations *annotations, int32_t tid, uint64_t now,
                      uint64_t length) {
    struct lp_game_frame_run *run = &annotations->run;
    if (!run->count || length > now - run->begin) run->begin = now - length;
    run->end = now;
    if (length >= run->worst) run->worst = length, run->worst_end = now, run->worst_tid = tid;
    if (++run->count == annotations->frames_a_run) write_run(annotations);
}

static void on_game_frame(struct lp_observer *observer, const struct lp_thread *thread,
                          uint64_t length) {
    add_frame((struct lp_view_annotations *)observer, thread ? thread->tid : 0,
              observer->model->now, length);
}

static void add_frames(struct lp_view_annotations *annotations) {
    static const unsigned percents[] = {50, 90, 99};
    const struct lp_report *whole = annotations->sheet->whole_run;
    const struct lp_latency *times = lp_report_game_frames(whole ? whole : annotations->report);
    if (!times->count) return;
    if (!annotations->report->annotations.frames.count && annotations->frames_a_run) {
        const struct lp_loop *loop = lp_paced_loop(&annotations->report->stalls);
        LP_EACH (frame, loop->figures.each_frame)
            add_frame(annotations, loop->tid, frame->end, frame->length);
    }
    if (annotations->run.count) write_run(annotations);
    cJSON *frames = lp_json_add(annotations->sheet->facts, "frames", cJSON_CreateObject());
    lp_json_integer(frames, "count", times->count);
    lp_json_integer(frames, "total", times->total_ns);
    lp_json_integer(frames, "run", annotations->frames_a_run);
    lp_json_integer(frames, "worst", times->max_ns);
    lp_json_integer(frames, "worstEnd", times->worst_end);
    cJSON *percentiles = lp_json_add(frames, "percentiles", cJSON_CreateArray());
    for (size_t i = 0; i < LP_COUNT(percents); i++)
        lp_json_integer(percentiles, NULL, lp_percentile(times, percents[i]));
}

static void put_value(struct lp_view_annotations *annotations, struct lp_view_counter *counter,
                      struct value value) {
    size_t count = counter->values.count;
    struct value *kept = count ? &counter->values.items[count - 1] : NULL;
    if (kept && value.low == kept->last && value.high == kept->last) return;
    if (kept && annotations->grain &&
        kept->time / annotations->grain == value.time / annotations->grain) {
        *kept = (struct value){kept->time, value.until, value.last, LP_MIN(kept->low, value.low),
                               LP_MAX(kept->high, value.high)};
        return;
    }
    *LP_APPEND(counter->values) = value;
    annotations->values++;
}

/* The values are put again, into the arrays that they are read from. */
static void coarsen(struct lp_view_annotations *annotations) {
    annotations->grain = annotations->grain ? 2 * annotations->grain : FIRST_GRAIN;
    annotations->values = 0;
    LP_EACH (counter, annotations->counters) {
        size_t count = counter->values.count;
        counter->values.count = 0;
        for (size_t i = 0; i < count; i++)
            put_value(annotations, counter, counter->values.items[i]);
    }
}

static void on_counter(struct lp_observer *observer, const char *name, double value) {
    struct lp_view_annotations *annotations = (struct lp_view_annotations *)observer;
    uint64_t key = lp_hash_text(0, name), now = observer->model->now;
    uint32_t number = lp_map_get(&annotations->counter_index, key);
    if (!number) {
        if (lp_counter_is_heap(name)) return;
        LP_APPEND(annotations->counters)->name = lp_copy(name);
        lp_map_put(&annotations->counter_index, key,
                   number = (uint32_t)annotations->counters.count);
    }
    put_value(annotations, &annotations->counters.items[number - 1],
              (struct value){now, now, value, value, value});
    /* Each counter has one value beyond the room, so that joining always makes enough. */
    if (annotations->values - annotations->counters.count <= annotations->room) return;
    while (annotations->values - annotations->counters.count > annotations->room * 3 / 4)
        coarsen(annotations);
}

static void add_value(cJSON *values, const struct value *value) {
    double numbers[] = {(double)value->time, value->last, (double)value->until, value->low,
                        value->high};
    lp_json_add(values, NULL,
                cJSON_CreateDoubleArray(numbers, value->low < value->high ? LP_COUNT(numbers) : 2));
}

static void add_counters(struct lp_view_annotations *annotations) {
    cJSON *gauges = lp_json_add(annotations->sheet->facts, "gauges", cJSON_CreateArray());
    LP_EACH (counter, annotations->counters) {
        cJSON *gauge = lp_json_add(gauges, NULL, cJSON_CreateObject());
        lp_json_text(gauge, "name", counter->name);
        cJSON *values = lp_json_add(gauge, "values", cJSON_CreateArray());
        LP_EACH (value, counter->values) add_value(values, value);
        free(counter->name);
        free(counter->values.items);
    }
    lp_json_integer(annotations->sheet->facts, "gaugeGrain", annotations->grain);
    free(annotations->counters.items);
    lp_map_free(&annotations->counter_index);
}

static void add_log(const struct lp_view_annotations *annotations) {
    const struct lp_annotations *totals = &annotations->report->annotations;
    size_t first = totals->log.count;
    for (size_t bytes = 0; first && totals->log.count - first < annotations->room &&
                           bytes < annotations->room * LOG_BYTES_A_LINE;)
        bytes += strlen(totals->log.items[--first].text);
    lp_json_integer(annotations->sheet->facts, "logDropped", totals->log_dropped + first);
    cJSON *log = lp_json_add(annotations->sheet->facts, "log", cJSON_CreateArray());
    for (size_t i = first; i < totals->log.count; i++) {
        const struct lp_log_line *line = &totals->log.items[i];
        cJSON *item = lp_json_add(log, NULL, cJSON_CreateArray());
        char *entity = line->coroutine ? lp_format("%d/co%" PRIu64, line->pid, line->coroutine)
                                       : lp_format("%d/%d", line->pid, line->tid);
        lp_json_integer(item, NULL, line->time);
        lp_json_text(item, NULL, entity);
        lp_json_text(item, NULL, line->text);
        free(entity);
    }
}

void lp_view_annotations_init(struct lp_view_annotations *annotations, struct lp_model *model,
                              struct lp_sheet *sheet, const struct lp_report *report, size_t room) {
    *annotations = (struct lp_view_annotations){
        {.counter = on_counter, .game_frame = on_game_frame}, sheet, report, LP_MAX(room, 1)};
    annotations->frames_a_run =
        (lp_report_game_frames(report)->count + annotations->room - 1) / annotations->room;
    lp_model_observe(model, &annotations->observer);
}

void lp_view_annotations_finish(struct lp_view_annotations *annotations) {
    add_frames(annotations);
    add_counters(annotations);
    add_log(annotations);
}
