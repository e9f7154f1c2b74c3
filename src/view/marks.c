#include "src/view/marks.h"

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

static void write_run(struct lp_view_marks *marks) {
    struct lp_frame_run run = marks->run;
    struct lp_bytes *bytes = &marks->sheet->parts[LP_PART_FRAMES];
    LP_PUT_NUMBERS(bytes, run.end - marks->last_run_end, run.end - run.begin, run.count);
    if (run.count > 1) LP_PUT_NUMBERS(bytes, run.worst, run.end - run.worst_end);
    marks->last_run_end = run.end;
    marks->run = (struct lp_frame_run){0};
}

/* A frame may have begun before the recording, where that has lost its start. Its begin then wraps
 * around, and its length is still right. */
static void add_frame(struct lp_view_marks *marks, uint64_t now, uint64_t length) {
    struct lp_frame_run *run = &marks->run;
    if (!run->count || length > now - run->begin) run->begin = now - length;
    run->end = now;
    if (length >= run->worst) run->worst = length, run->worst_end = now;
    if (++run->count == marks->frames_a_run) write_run(marks);
}

static void on_frame(struct lp_observer *observer, const struct lp_thread *thread,
                     uint64_t length) {
    (void)thread;
    add_frame((struct lp_view_marks *)observer, observer->model->now, length);
}

static void add_frames(struct lp_view_marks *marks) {
    static const unsigned percents[] = {50, 90, 99};
    const struct lp_latency *times = lp_report_frames(marks->report);
    if (!times->count) return;
    if (!marks->report->marks.frames.count)
        LP_EACH (frame, lp_paced_loop(&marks->report->stalls)->figures.each_frame)
            add_frame(marks, frame->end, frame->length);
    if (marks->run.count) write_run(marks);
    cJSON *frames = lp_json_add(marks->sheet->facts, "frames", cJSON_CreateObject());
    lp_json_integer(frames, "count", times->count);
    lp_json_integer(frames, "total", times->total_ns);
    lp_json_integer(frames, "run", marks->frames_a_run);
    cJSON *percentiles = lp_json_add(frames, "percentiles", cJSON_CreateArray());
    for (size_t i = 0; i < LP_COUNT(percents); i++)
        lp_json_integer(percentiles, NULL, lp_percentile(times, percents[i]));
}

static void put_value(struct lp_view_marks *marks, struct lp_view_counter *counter,
                      struct value value) {
    size_t count = counter->values.count;
    struct value *kept = count ? &counter->values.items[count - 1] : NULL;
    if (kept && value.low == kept->last && value.high == kept->last) return;
    if (kept && marks->grain && kept->time / marks->grain == value.time / marks->grain) {
        *kept = (struct value){kept->time, value.until, value.last, LP_MIN(kept->low, value.low),
                               LP_MAX(kept->high, value.high)};
        return;
    }
    *LP_APPEND(counter->values) = value;
    marks->values++;
}

/* The values are put again, into the arrays that they are read from. */
static void coarsen(struct lp_view_marks *marks) {
    marks->grain = marks->grain ? 2 * marks->grain : FIRST_GRAIN;
    marks->values = 0;
    LP_EACH (counter, marks->counters) {
        size_t count = counter->values.count;
        counter->values.count = 0;
        for (size_t i = 0; i < count; i++) put_value(marks, counter, counter->values.items[i]);
    }
}

static void on_counter(struct lp_observer *observer, const char *name, double value) {
    struct lp_view_marks *marks = (struct lp_view_marks *)observer;
    uint64_t key = lp_hash_text(0, name), now = observer->model->now;
    uint32_t number = lp_map_get(&marks->counter_index, key);
    if (!number) {
        if (lp_counter_is_heap(name)) return;
        LP_APPEND(marks->counters)->name = lp_copy(name);
        lp_map_put(&marks->counter_index, key, number = (uint32_t)marks->counters.count);
    }
    put_value(marks, &marks->counters.items[number - 1],
              (struct value){now, now, value, value, value});
    /* Each counter has one value beyond the room, so that joining always makes enough. */
    if (marks->values - marks->counters.count <= marks->room) return;
    while (marks->values - marks->counters.count > marks->room * 3 / 4) coarsen(marks);
}

static void add_value(cJSON *values, const struct value *value) {
    double numbers[] = {(double)value->time, value->last, (double)value->until, value->low,
                        value->high};
    lp_json_add(values, NULL,
                cJSON_CreateDoubleArray(numbers, value->low < value->high ? LP_COUNT(numbers) : 2));
}

static void add_counters(struct lp_view_marks *marks) {
    cJSON *gauges = lp_json_add(marks->sheet->facts, "gauges", cJSON_CreateArray());
    LP_EACH (counter, marks->counters) {
        cJSON *gauge = lp_json_add(gauges, NULL, cJSON_CreateObject());
        lp_json_text(gauge, "name", counter->name);
        cJSON *values = lp_json_add(gauge, "values", cJSON_CreateArray());
        LP_EACH (value, counter->values) add_value(values, value);
        free(counter->name);
        free(counter->values.items);
    }
    lp_json_integer(marks->sheet->facts, "gaugeGrain", marks->grain);
    free(marks->counters.items);
    lp_map_free(&marks->counter_index);
}

static void add_log(const struct lp_view_marks *marks) {
    const struct lp_marks *totals = &marks->report->marks;
    size_t first = totals->log.count;
    for (size_t bytes = 0; first && totals->log.count - first < marks->room &&
                           bytes < marks->room * LOG_BYTES_A_LINE;)
        bytes += strlen(totals->log.items[--first].text);
    lp_json_integer(marks->sheet->facts, "logDropped", totals->log_dropped + first);
    cJSON *log = lp_json_add(marks->sheet->facts, "log", cJSON_CreateArray());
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

void lp_view_marks_init(struct lp_view_marks *marks, struct lp_model *model, struct lp_sheet *sheet,
                        const struct lp_report *report, size_t room) {
    *marks = (struct lp_view_marks){
        {.counter = on_counter, .frame = on_frame}, sheet, report, LP_MAX(room, 1)};
    marks->frames_a_run = (lp_report_frames(report)->count + marks->room - 1) / marks->room;
    lp_model_observe(model, &marks->observer);
}

void lp_view_marks_finish(struct lp_view_marks *marks) {
    add_frames(marks);
    add_counters(marks);
    add_log(marks);
}
