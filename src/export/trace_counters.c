#include "src/export/trace_counters.h"

#include "src/export/trace_events.h"

#define TRACK ((struct lp_trace_track){LP_FIRST_SPARE_ID, LP_FIRST_SPARE_ID})

struct point {
    uint64_t number, time; /* numbers count from 1 */
    double value;
};

/* The points are those of the grain of time that is under way, if `last` has a number. */
struct lp_trace_counter {
    char *name;
    struct point lowest, highest, last;
};

static void write_point(FILE *out, const char *name, struct point point) {
    if (ferror(out)) return;
    cJSON *event = lp_trace_event("C", name, TRACK);
    lp_json_add(lp_json_add(event, "args", cJSON_CreateObject()), "value",
                cJSON_CreateNumber(point.value));
    lp_trace_write(out, event, point.time);
}

static void flush(FILE *out, struct lp_trace_counter *counter) {
    bool rises = counter->lowest.number < counter->highest.number;
    struct point points[] = {rises ? counter->lowest : counter->highest,
                             rises ? counter->highest : counter->lowest, counter->last};
    for (size_t i = 0; counter->last.number && i < LP_COUNT(points); i++)
        if (!i || points[i].number != points[i - 1].number)
            write_point(out, counter->name, points[i]);
    counter->last.number = 0;
}

static struct lp_trace_counter *counter_named(struct lp_trace_counters *counters,
                                              const char *name) {
    uint64_t key = lp_hash_text(0, name);
    uint32_t number = lp_map_get(&counters->index, key);
    if (number) return &counters->list.items[number - 1];
    if (!counters->detail->census.counters++)
        lp_trace_name(counters->out, "process_name", TRACK, "Counters");
    struct lp_trace_counter *counter = LP_APPEND(counters->list);
    counter->name = lp_trace_given_name(name);
    lp_map_put(&counters->index, key, (uint32_t)counters->list.count);
    return counter;
}

static void on_counter(struct lp_observer *observer, const char *name, double value) {
    struct lp_trace_counters *counters = (struct lp_trace_counters *)observer;
    struct lp_trace_counter *counter = counter_named(counters, name);
    struct point point = {++counters->detail->census.values, observer->model->now, value};
    uint64_t grain = counters->detail->counter_grain;
    if (!grain || point.time / grain != counter->last.time / grain) flush(counters->out, counter);
    if (!counter->last.number || value < counter->lowest.value) counter->lowest = point;
    if (!counter->last.number || value > counter->highest.value) counter->highest = point;
    counter->last = point;
}

void lp_trace_counters_init(struct lp_trace_counters *counters, struct lp_model *model,
                            struct lp_trace_detail *detail, FILE *out) {
    *counters = (struct lp_trace_counters){{.counter = on_counter}, detail, out};
    lp_model_observe(model, &counters->observer);
}

void lp_trace_counters_finish(struct lp_trace_counters *counters) {
    LP_EACH (counter, counters->list) {
        flush(counters->out, counter);
        free(counter->name);
    }
    free(counters->list.items);
    lp_map_free(&counters->index);
}
