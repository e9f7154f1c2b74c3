#include <cjson/cJSON.h>
#include <unistd.h>

#include "src/export/statemap.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

struct row {
    uint64_t state_ns[LP_STATE_COUNT];
    uint64_t data, time, longest_suspension;
    int state;
};

/* A statemap as a reader finds it, and the truth that it was drawn from. */
struct drawing {
    LP_ARRAY(struct row) threads, coroutines; /* by tid, and by number */
    uint64_t data, last_time, latest_time;
    char *text;
    cJSON *metadata;
    struct tally *truth;
};

static const char *text_at(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(object, key));
    return text ? text : "";
}

static void read_datum(struct drawing *drawing, const cJSON *datum) {
    const char *name = strchr(text_at(datum, "entity"), '/') + 1;
    struct row *row = name[0] == 'c' ? LP_AT(drawing->coroutines, strtoul(name + 2, NULL, 10))
                                     : LP_AT(drawing->threads, strtoul(name, NULL, 10));
    uint64_t time = strtoull(text_at(datum, "time"), NULL, 10);
    if (row->data++) {
        EXPECT(time > row->time, "%s does not move on from %" PRIu64, name, time);
        row->state_ns[row->state] += time - row->time;
        if (row->state == LP_SUSPENDED)
            row->longest_suspension = LP_MAX(row->longest_suspension, time - row->time);
    }
    row->state = cJSON_GetObjectItem(datum, "state")->valueint;
    row->time = drawing->last_time = time;
    drawing->latest_time = LP_MAX(drawing->latest_time, time);
    drawing->data++;
}

static void read_statemap(struct drawing *drawing) {
    const char *at = drawing->text;
    drawing->metadata = cJSON_ParseWithOpts(at, &at, false);
    ck_assert_ptr_nonnull(drawing->metadata);
    while (*++at) {
        cJSON *object = cJSON_ParseWithOpts(at, &at, false);
        EXPECT(object && *at == '\n', "bad JSON at %.80s", at);
        if (cJSON_HasObjectItem(object, "time")) read_datum(drawing, object);
        cJSON_Delete(object);
    }
    ck_assert_uint_eq(drawing->last_time, drawing->latest_time);
}

/* Frees the story. Without limits the statemap is exact. */
static struct drawing draw(struct story story, struct lp_window window,
                           const struct lp_limits *limits) {
    struct drawing drawing = {.truth = tally_new(window)};
    struct lp_recording recording = story_record(story, 0);
    struct lp_model *model = &drawing.truth->model;
    struct lp_plan plan;
    size_t size;
    FILE *out = open_memstream(&drawing.text, &size);
    lp_plan_init(&plan, model, limits ? *limits : LP_DEFAULT_LIMITS);
    ck_assert_pstr_eq(lp_replay(&recording, model), NULL);
    ck_assert_pstr_eq(lp_write_statemap(&recording, window, model, limits ? &plan : NULL, out),
                      NULL);
    fclose(out);
    close(recording.fd);
    lp_plan_free(&plan);
    free(story.items);
    read_statemap(&drawing);
    return drawing;
}

static bool is_drawn_truly(const struct row *row, const struct totals *truth) {
    EXPECT(!row->data || memcmp(row->state_ns, truth->state_ns, sizeof row->state_ns) == 0,
           "a row's time per state is wrong");
    return row->data > 0;
}

/* Checks each row's time per state, frees the drawing, and returns the number of rows left out. */
static size_t check_rows(struct drawing drawing) {
    size_t left_out = 0;
    for (size_t i = 0; i < drawing.truth->threads.count; i++) {
        const struct totals *truth = &drawing.truth->threads.items[i];
        left_out += truth->ended && !is_drawn_truly(LP_AT(drawing.threads, i), truth);
    }
    for (size_t i = 0; i < drawing.truth->coroutines.count; i++) {
        const struct totals *truth = &drawing.truth->coroutines.items[i];
        left_out += truth->ended && !is_drawn_truly(LP_AT(drawing.coroutines, i), truth);
    }
    tally_free(drawing.truth);
    cJSON_Delete(drawing.metadata);
    free(drawing.threads.items);
    free(drawing.coroutines.items);
    free(drawing.text);
    return left_out;
}

TEST(window_is_drawn_from_its_own_start_with_tags) {
    struct story story = STORY(100, THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY), RESUME(0, 1, 1),
                               WAIT(25, 1, LP_KIND_IO, "read\n<pipe>"), CPU(30, 1, ASLEEP),
                               CPU(40, 1, RUNNING), END(50, 1, FAILED));
    struct drawing drawing = draw(story, (struct lp_window){20, 90}, NULL);
    static const char *const parts[] = {
        "\"start\":[1700000000,123456809]",
        "\"host\":\"host\"",
        "\"call\":\"read\",\"target\":\"‹pipe›\",\"function\":\"worker\",\"line\":\"app.lua:12\"",
        "{\"time\":\"10\",\"entity\":\"77/co1\",\"state\":3,\"tag\":\"read app.lua:12#1\"}",
        "{\"time\":\"30\",\"entity\":\"77/co1\",\"state\":9}",
        "{\"time\":\"70\",\"entity\":\"77/1\",\"state\":5}"};
    for (size_t i = 0; i < LP_COUNT(parts); i++)
        ck_assert_msg(strstr(drawing.text, parts[i]), "no %s in %s", parts[i], drawing.text);
    ck_assert_uint_eq(check_rows(drawing), 0);
}

TEST(statemap_is_exact_up_to_its_limit) {
    struct drawing exact = draw(story_random(1, 3000), LP_WHOLE, NULL);
    struct drawing at =
        draw(story_random(1, 3000), LP_WHOLE, &(struct lp_limits){exact.data, 999, 999});
    struct drawing past =
        draw(story_random(1, 3000), LP_WHOLE, &(struct lp_limits){exact.data - 1, 999, 999});
    ck_assert(strcmp(at.text, exact.text) == 0);
    ck_assert_str_eq(text_at(at.metadata, "title"), "lua app.lua");
    ck_assert_str_eq(text_at(past.metadata, "title"), "lua app.lua (lowered resolution)");
    ck_assert_uint_lt(past.data, exact.data);
    ck_assert_uint_eq(check_rows(exact) + check_rows(at) + check_rows(past), 0);
}

/* Each leaves a row at least two data for every state, as the default limits do. */
static const struct lp_limits small_limits[] = {
    {100, 2, 2}, {300, 8, 2}, {1000, 20, 20}, {800, 1, 30}, {5000, 100, 100}};

TEST_EACH(limits_hold_and_rows_keep_their_time_per_state, LP_COUNT(small_limits)) {
    const struct lp_limits *limits = &small_limits[_i];
    struct drawing drawing = draw(story_random((uint64_t)_i, 30000), LP_WHOLE, limits);
    size_t threads = 0, coroutines = 0;
    LP_EACH (row, drawing.threads) threads += row->data > 0;
    LP_EACH (row, drawing.coroutines) coroutines += row->data > 0;
    ck_assert_uint_eq(threads, limits->thread_rows);
    ck_assert_uint_eq(coroutines, limits->coroutine_rows);
    ck_assert_uint_le(drawing.data, limits->data);
    ck_assert_ptr_nonnull(strstr(text_at(drawing.metadata, "title"), "lowered resolution"));
    ck_assert_uint_gt(check_rows(drawing), 0);
}

static void add_slice(struct story *story, uint32_t id, uint64_t running, uint64_t suspended) {
    *LP_APPEND(*story) = RESUME(story->end, 1, id);
    *LP_APPEND(*story) = YIELD(story->end + running, id);
    story->end += running + suspended;
}

TEST(long_span_stays_whole_among_merged_ones) {
    struct story story = STORY(0, THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY));
    for (int i = 0; i < 2000; i++) add_slice(&story, 1, 3, i == 1234 ? 5000 : 2);
    struct drawing drawing = draw(story, LP_WHOLE, &(struct lp_limits){100, 10, 10});
    ck_assert_uint_le(drawing.data, 100);
    ck_assert_ptr_nonnull(strstr(drawing.text, "\"time\":\"6173\",\"entity\":\"77/co1\""));
    ck_assert_ptr_nonnull(strstr(drawing.text, "\"time\":\"11173\",\"entity\":\"77/co1\""));
    ck_assert_uint_ge(drawing.coroutines.items[1].longest_suspension, 5000);
    ck_assert_uint_eq(check_rows(drawing), 0);
}

/* Coroutine n runs for n ns, in a shuffled order. The 2nd has a rare body, and the 3rd fails. */
TEST(busiest_rare_and_failed_coroutines_get_the_rows) {
    struct story story = STORY(0, THREAD(0, 1));
    for (uint32_t i = 0; i < 50; i++) {
        uint32_t id = i * 17 % 50 + 1;
        *LP_APPEND(story) = COROUTINE(story.end, id, id == 2 ? RARE_BODY : WORKER_BODY);
        add_slice(&story, id, id, 1);
        *LP_APPEND(story) = id == 3 ? END(story.end, id, FAILED) : END(story.end, id, FINISHED);
    }
    struct drawing drawing = draw(story, LP_WHOLE, &(struct lp_limits){1000, 8, 10});
    for (size_t id = 1; id <= 50; id++)
        ck_assert_msg((LP_AT(drawing.coroutines, id)->data > 0) == (id == 2 || id == 3 || id > 44),
                      "coroutine %zu", id);
    ck_assert_str_eq(text_at(drawing.metadata, "title"), "lua app.lua (8 of 50 coroutines)");
    ck_assert_uint_eq(check_rows(drawing), 42);
}
