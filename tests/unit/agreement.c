/* Every export agrees with the report, for any events, in the whole and in a window. */
#include <unistd.h>

#include "src/report/report.h"
#include "src/view/statemap_file.h"
#include "tests/unit/exported.h"
#include "tests/unit/unit.h"

#define SEEDS 8

static struct story story;
static struct lp_window window;
static struct lp_report report;

static void begin(int seed) {
    story = story_annotated((uint64_t)seed, 3000);
    window = story_window(story, seed);
    struct lp_recording recording = story_record(story, 0);
    lp_report_init(&report, window, (struct lp_analysis_options){0});
    ck_assert_pstr_eq(lp_replay(&recording, &report.model), NULL);
    close(recording.fd);
}

static void end(void) {
    lp_report_free(&report);
    free(story.items);
}

static uint64_t reported_state(enum lp_state state) {
    uint64_t ns = 0;
    LP_EACH (thread, report.totals.threads) ns += thread->state_ns[state];
    LP_EACH (group, report.totals.groups) ns += group->state_ns[state];
    return ns;
}

static void expect_states(const uint64_t state_ns[LP_STATE_COUNT]) {
    for (enum lp_state state = 0; state < LP_STATE_COUNT; state++)
        if (state != LP_DEAD && state != LP_FAILED)
            ck_assert_uint_eq(state_ns[state], reported_state(state));
}

static const struct lp_zone_total *reported_zone(const char *name) {
    LP_EACH (zone, report.zones.list)
        if (strcmp(lp_zone_name(&report.model.names, zone->path), name) == 0) return zone;
    ck_abort_msg("the report has no zone %s", name);
}

static uint64_t reported_weight(enum lp_weight weight) {
    uint64_t ns[LP_WEIGHT_COUNT] = {[LP_WEIGHT_ZONE_WALL] = reported_zone("worker")->wall.total_ns,
                                    [LP_WEIGHT_ZONE_CPU] = reported_zone("worker")->cpu_ns,
                                    [LP_WEIGHT_ZONE_GPU] = reported_zone("rare")->wall.total_ns};
    LP_EACH (function, report.functions.functions) ns[LP_WEIGHT_CPU] += function->self_ns;
    LP_EACH (wait, report.totals.waits) ns[LP_WEIGHT_BLOCKED] += wait->tally.total_ns;
    LP_EACH (place, report.totals.suspensions) ns[LP_WEIGHT_SUSPENDED] += place->tally.total_ns;
    ns[LP_WEIGHT_GC] = report.memory.gc_ns;
    ns[LP_WEIGHT_ALLOC] = report.memory.allocated.bytes;
    LP_EACH (bytes, report.model.live) ns[LP_WEIGHT_LIVE] += *bytes;
    return ns[weight];
}

TEST_EACH(the_report_adds_up, SEEDS) {
    uint64_t cpu_ns = 0;
    begin(_i);
    LP_EACH (thread, report.totals.threads) {
        uint64_t left = thread->end - thread->begin;
        for (int state = 0; state < LP_STATE_COUNT; state++) left -= thread->state_ns[state];
        ck_assert_uint_eq(left, 0);
        cpu_ns += thread->state_ns[LP_ON_CPU];
    }
    LP_EACH (group, report.totals.groups) {
        uint64_t left = group->lifetime_ns;
        for (int state = 0; state < LP_STATE_COUNT; state++) left -= group->state_ns[state];
        ck_assert_uint_eq(left, 0);
    }
    ck_assert_uint_eq(reported_weight(LP_WEIGHT_CPU), cpu_ns);
    uint64_t task_ns = 0;
    LP_EACH (task, report.tasks.tasks) task_ns += task->cpu_ns;
    ck_assert_uint_eq(task_ns, reported_state(LP_ON_CPU) - cpu_ns);
    ck_assert_uint_le(reported_zone("receive")->cpu_ns, reported_zone("worker")->cpu_ns);
    ck_assert_uint_le(reported_zone("worker")->cpu_ns, reported_zone("worker")->wall.total_ns);
    end();
}

TEST_EACH(folded_stacks_and_pprof, SEEDS) {
    begin(_i);
    for (enum lp_weight weight = 0; weight < LP_WEIGHT_COUNT; weight++) {
        struct output folded = export_as("folded", weight, story, window);
        struct output pprof = export_as("pprof", weight, story, window);
        uint64_t sum = 0;
        for (char *rest = folded.text, *line; *(line = strsep(&rest, "\n"));)
            sum += strtoull(strrchr(line, ' ') + 1, NULL, 10);
        ck_assert_uint_gt(sum, 0);
        ck_assert_uint_eq(sum, reported_weight(weight));
        ck_assert_uint_eq(pprof_totals(pprof).ns, sum);
        free(folded.text);
        free(pprof.text);
    }
    end();
}

TEST_EACH(the_statemap, SEEDS) {
    struct lp_statemap_file file;
    uint64_t state_ns[LP_STATE_COUNT] = {0};
    begin(_i);
    struct output output = export_as("statemap", 0, story, window);
    ck_assert_pstr_eq(lp_statemap_parse(&file, output.text, output.size, NULL), NULL);
    LP_EACH (entity, file.entities)
        for (size_t i = 1; i < entity->data.count; i++) {
            const struct lp_datum *datum = &entity->data.items[i - 1];
            state_ns[datum->state] += datum[1].time - datum->time;
        }
    expect_states(state_ns);
    lp_statemap_file_free(&file);
    free(output.text);
    end();
}

/* An end adds its time and a begin takes its own off, which leaves the lengths. */
static uint64_t slices_named(const cJSON *trace, const char *name, const char *clock) {
    const cJSON *event;
    uint64_t ns = 0;
    cJSON_ArrayForEach(event, cJSON_GetObjectItem(trace, "traceEvents")) {
        char phase = cJSON_GetObjectItem(event, "ph")->valuestring[0];
        const cJSON *own = cJSON_GetObjectItem(event, "name");
        if (!strchr("BE", phase) || strcmp(own->valuestring, name) != 0) continue;
        ns += phase == 'E' ? trace_time(event, clock) : -trace_time(event, clock);
    }
    return ns;
}

TEST_EACH(the_trace, SEEDS) {
    uint64_t state_ns[LP_STATE_COUNT];
    begin(_i);
    struct output output = export_as("trace", 0, story, window);
    cJSON *trace = cJSON_Parse(output.text);
    for (int state = 0; state < LP_STATE_COUNT; state++)
        state_ns[state] = slices_named(trace, lp_states[state].name, "ts");
    expect_states(state_ns);
    ck_assert_uint_eq(report.zones.list.count, 3);
    LP_EACH (zone, report.zones.list) {
        const char *name = lp_zone_name(&report.model.names, zone->path);
        ck_assert_uint_eq(slices_named(trace, name, "ts"), zone->wall.total_ns);
        if (!zone->on_gpu) ck_assert_uint_eq(slices_named(trace, name, "tts"), zone->cpu_ns);
    }
    cJSON_Delete(trace);
    free(output.text);
    end();
}

/* Moves `*at` past the next `name="`, and returns whether there is one before `limit`. */
static bool find_value(const char **at, const char *name, const char *limit) {
    const char *found = strstr(*at, name);
    if (!found || (limit && found > limit)) return false;
    *at = found + strlen(name) + 2;
    return true;
}

static size_t expect_thread_row(const char *at) {
    long tid = strtol(strchr(at, '/') + 1, NULL, 10);
    size_t checked = 0;
    LP_EACH (thread, report.totals.threads)
        for (const char *limit = strstr(at, "data-entity");
             thread->tid == tid && find_value(&at, "data-state", limit); checked++) {
            enum lp_state state = state_named(at);
            find_value(&at, "data-ns", limit);
            ck_assert_uint_eq(strtoull(at, NULL, 10), thread->state_ns[state]);
        }
    return checked;
}

TEST_EACH(the_picture, SEEDS) {
    size_t checked = 0;
    begin(_i);
    char *svg = export_as("svg", 0, story, window).text;
    const char *at = svg;
    while (find_value(&at, "data-entity", NULL)) checked += expect_thread_row(at);
    ck_assert_uint_ge(checked, 10);
    at = svg;
    LP_EACH (zone, report.zones.list) {
        ck_assert(find_value(&at, "data-wall-ns", NULL));
        ck_assert_uint_eq(strtoull(at, NULL, 10), zone->wall.total_ns);
    }
    free(svg);
    end();
}
