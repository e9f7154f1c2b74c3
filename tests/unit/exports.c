#include <cjson/cJSON.h>

#include "src/export/picture.h"
#include "src/export/protobuf.h"
#include <unistd.h>

#include "src/export/trace.h"
#include "tests/unit/exported.h"
#include "tests/unit/unit.h"

#define SEEDS 8
#define SAMPLE(at, id) EVENT(at, SAMPLE, .thread = 1, .coroutine = (id), .stack = IN_RECEIVE)

static void expect_folded(struct story story, enum lp_weight weight, const char *expected) {
    char *text = export_as("folded", weight, story, LP_WHOLE).text;
    ck_assert_str_eq(text, expected);
    free(text);
}

TEST(folded_stacks_of_each_weight) {
    struct story story =
        STORY(1000, THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY), RESUME(100, 1, 1), SAMPLE(130, 1),
              WAIT(150, 1, LP_KIND_IO, "read\n/a"), CPU(150, 1, ASLEEP), CPU(400, 1, RUNNING),
              EVENT(400, WAIT_END, .thread = 1), YIELD(405, 1));
    expect_folded(story, LP_WEIGHT_CPU,
                  "worker app.lua:10;receive app.lua:20 30\n"
                  "(not sampled) 695\n"
                  "worker app.lua:10;(not sampled) 25\n");
    expect_folded(story, LP_WEIGHT_BLOCKED, "worker app.lua:12;[read] 250\n");
    expect_folded(story, LP_WEIGHT_SUSPENDED, "worker app.lua:12;receive app.lua:23 595\n");
    free(story.items);
}

TEST(protobuf_wire_format) {
    static const uint8_t expected[] = {0x08, 0xac, 0x02, 0x1a, 0x00, 0x82, 0x01, 0x0a, 0xff,
                                       0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01};
    struct lp_message message = {0}, list = {0};
    lp_message_number(&message, 1, 300);
    lp_message_number(&message, 2, 0);
    lp_message_bytes(&message, 3, "", 0);
    lp_message_varint(&list, UINT64_MAX);
    lp_message_take(&message, 16, &list);
    ck_assert_uint_eq(message.count, sizeof expected);
    ck_assert_mem_eq(message.items, expected, sizeof expected);
    free(message.items);
}

TEST(a_profile_of_many_chunks_is_whole) {
    enum { CALLS = 20000 };
    static char calls[CALLS][24];
    struct story story = STORY(CALLS, THREAD(0, 1), CPU(0, 1, ASLEEP));
    uint64_t seed = 1;
    for (int i = 0; i < CALLS; i++) {
        snprintf(calls[i], sizeof calls[i], "%" PRIx64, random_next(&seed));
        *LP_APPEND(story) = WAIT((uint64_t)i, 1, LP_KIND_IO, calls[i]);
    }
    struct output output = export_as("pprof", LP_WEIGHT_BLOCKED, story, LP_WHOLE);
    ck_assert_uint_eq(pprof_totals(output).samples, CALLS);
    free(output.text);
    free(story.items);
}

/* Checks that the slices of each track touch. */
static void add_slices(const cJSON *trace, uint64_t state_ns[LP_STATE_COUNT]) {
    struct lp_map ends = {0};
    const cJSON *event;
    cJSON_ArrayForEach(event, cJSON_GetObjectItem(trace, "traceEvents")) {
        if (strcmp(cJSON_GetObjectItem(event, "ph")->valuestring, "B") != 0) continue;
        enum lp_state state = state_named(cJSON_GetObjectItem(event, "name")->valuestring);
        if (state == LP_STATE_COUNT) continue; /* a stall, or start-up */
        uint64_t tid = (uint64_t)cJSON_GetObjectItem(event, "tid")->valueint;
        uint64_t begin = trace_time(event, "ts"), end = trace_time(event->next, "ts"),
                 last = lp_map_get(&ends, tid);
        EXPECT(begin < end && (!last || last == begin), "track %" PRIu64 " jumps", tid);
        lp_map_put(&ends, tid, (uint32_t)end);
        state_ns[state] += end - begin;
    }
    lp_map_free(&ends);
}

TEST_EACH(a_trace_has_every_span, SEEDS) {
    struct story story = story_random((uint64_t)_i, 2000);
    struct tally *truth = story_play(story, story_window(story, _i));
    char *text = export_as("trace", 0, story, story_window(story, _i)).text;
    cJSON *trace = cJSON_Parse(text);
    uint64_t found[LP_STATE_COUNT] = {0};
    ck_assert_ptr_nonnull(trace);
    add_slices(trace, found);
    for (int state = 0; state < LP_STATE_COUNT; state++) {
        uint64_t expected = 0;
        LP_EACH (thread, truth->threads) expected += thread->state_ns[state];
        LP_EACH (coroutine, truth->coroutines) expected += coroutine->state_ns[state];
        ck_assert_uint_eq(found[state], expected);
    }
    cJSON_Delete(trace);
    tally_free(truth);
    free(text);
    free(story.items);
}

static void expect_slices_to_end(const cJSON *trace) {
    struct lp_map depths = {0};
    const cJSON *event;
    size_t open = 0;
    cJSON_ArrayForEach(event, cJSON_GetObjectItem(trace, "traceEvents")) {
        char phase = cJSON_GetObjectItem(event, "ph")->valuestring[0];
        uint64_t tid = (uint64_t)cJSON_GetObjectItem(event, "tid")->valuedouble;
        uint32_t depth = LP_MAX(lp_map_get(&depths, tid), 1) + (phase == 'B') - (phase == 'E');
        EXPECT(depth, "track %" PRIu64 " ends a slice that has not begun", tid);
        lp_map_put(&depths, tid, depth);
        open = open + (phase == 'B') - (phase == 'E');
    }
    ck_assert_uint_eq(open, 0);
    lp_map_free(&depths);
}

TEST_EACH(a_trace_is_reduced_until_it_fits, 4) {
    enum { BYTES = 400000 };
    struct story story = story_annotated((uint64_t)_i, 60000);
    struct lp_recording recording = story_record(story, 0);
    struct lp_export job = {lp_export_formats, &recording, story_window(story, _i)};
    struct lp_trace_export trace = {&recording, job.window, &job.stalls};
    struct output output;
    while (strcmp(job.format->name, "trace") != 0) job.format++;
    lp_model_init(&job.model, job.window);
    job.format->observe(&job);
    job.plan.limits = (struct lp_limits){8000, 20, 20};
    ck_assert_pstr_eq(lp_replay(&recording, &job.model), NULL);
    ck_assert_pstr_eq(lp_fit_trace(&trace, &job.plan, BYTES), NULL);
    FILE *out = open_memstream(&output.text, &output.size);
    ck_assert_pstr_eq(lp_write_trace(&trace, out), NULL);
    fclose(out);
    ck_assert_ptr_nonnull(trace.detail.plan);
    ck_assert_uint_le(output.size, BYTES);
    cJSON *parsed = cJSON_Parse(output.text);
    ck_assert_ptr_nonnull(parsed);
    expect_slices_to_end(parsed);
    cJSON_Delete(parsed);
    lp_export_free(&job);
    close(recording.fd);
    free(output.text);
    free(story.items);
}

TEST(a_reused_tid_gets_a_track_of_its_own) {
    struct story story = STORY(30, THREAD(0, 1), EVENT(10, THREAD_END, .thread = 1), THREAD(20, 1));
    char *text = export_as("trace", 0, story, LP_WHOLE).text;
    cJSON *trace = cJSON_Parse(text);
    uint64_t found[LP_STATE_COUNT] = {0};
    add_slices(trace, found);
    ck_assert_uint_eq(found[LP_ON_CPU], 20);
    cJSON_Delete(trace);
    free(text);
    free(story.items);
}

static void expect_path(const char *svg, const char *state, const char *path) {
    char *mark = lp_format("data-state=\"%s\"", state), *outline = lp_format(" d=\"%s\"", path);
    const char *found = strstr(svg, mark);
    ck_assert_ptr_nonnull(found);
    found = strstr(found, " d=\"");
    ck_assert_msg(strncmp(found, outline, strlen(outline)) == 0, "%s has %.80s", state, found);
    free(outline);
    free(mark);
}

/* A column is 1,000 ns wide and 28 steps high. */
TEST(a_column_is_shared_in_proportion) {
    struct story story = STORY(LP_PICTURE_COLUMNS * UINT64_C(1000), THREAD(0, 1),
                               CPU(10250, 1, PREEMPTED), CPU(20000, 1, RUNNING),
                               CPU(20001, 1, PREEMPTED), EVENT(30001, THREAD_END, .thread = 1));
    char *svg = export_as("svg", 0, story, LP_WHOLE).text;
    expect_path(svg, "on-cpu", "M0 0h0V28h10V7h1V0h9V2h1V0z");
    expect_path(svg, "off-cpu-runnable", "M0 0h10V28h21V0z");
    free(svg);
    free(story.items);
}

TEST_EACH(a_picture_stays_small_and_within_its_rows, 2) {
    struct story story = story_random((uint64_t)_i, 100000);
    struct output svg = export_as("svg", 0, story, story_window(story, _i));
    size_t rows = 0;
    for (const char *at = svg.text; (at = strstr(at, "data-entity")); at++) rows++;
    for (const char *at = svg.text; (at = strchr(at, 'V')); at++)
        EXPECT(strtoul(at + 1, NULL, 10) <= 28, "too high: %.20s", at);
    ck_assert_uint_eq(rows, 32);
    ck_assert_uint_lt(svg.size, 1 << 20);
    ck_assert_ptr_nonnull(strstr(svg.text, "Shows 24 of "));
    free(svg.text);
    free(story.items);
}

TEST(a_recording_of_nothing_is_exported) {
    for (const struct lp_export_format *format = lp_export_formats; format->name; format++) {
        struct output output = export_as(format->name, 0, (struct story){0}, LP_WHOLE);
        ck_assert_int_eq(output.size == 0, strcmp(format->name, "folded") == 0);
        free(output.text);
    }
}
