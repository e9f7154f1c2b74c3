/* What a file may ask of its reader. docs/limits.md has the figures. */
#include <sys/mman.h>
#include <unistd.h>

#include "src/record/writer.h"
#include "src/report/report.h"
#include "src/view/sheet.h"
#include "src/view/statemap_file.h"
#include "tests/unit/exported.h"
#include "tests/unit/forge.h"
#include "tests/unit/unit.h"

#define RECORD(records, kind, ...)                                                                 \
    do {                                                                                           \
        struct lp_bytes fields = {0};                                                              \
        LP_PUT_NUMBERS(&fields, __VA_ARGS__);                                                      \
        *LP_APPEND(*(records)) = (kind);                                                           \
        lp_put_number(records, fields.count);                                                      \
        LP_EACH (byte, fields) *LP_APPEND(*(records)) = *byte;                                     \
        free(fields.items);                                                                        \
    } while (0)

/* Has the records in each of its blocks, and frees them. */
static struct lp_recording file_of(struct lp_bytes records, unsigned blocks) {
    struct lp_recording file = forge_file();
    RECORD(&records, LP_SNAPSHOT_END, 0);
    for (uint64_t i = 0; i < blocks; i++)
        forge_block(&file,
                    (struct lp_block_header){i + 1 == blocks ? LP_BLOCK_LAST : 0, 0,
                                             (uint32_t)records.count, 0, i, i + 1},
                    records.items);
    free(records.items);
    return file;
}

/* Returns how many events were applied before the refusal. */
static uint64_t expect_refusal(struct lp_recording file, const char *cause) {
    struct lp_model model;
    lp_model_init(&model, LP_WHOLE);
    char *problem = lp_replay(&file, &model);
    uint64_t events = model.events;
    ck_assert_msg(problem && strstr(problem, cause), "the problem is %s", problem);
    free(problem);
    lp_model_free(&model);
    close(file.fd);
    return events;
}

TEST(the_largest_ids_take_little_room) {
    const uint64_t id = LP_MAX_IDS - 1, thread = LP_MAX_THREADS - 1, co = LP_MAX_COROUTINES - 1;
    struct lp_bytes records = {0};
    RECORD(&records, LP_DEFINE_TEXT, id, 'f', 0);
    RECORD(&records, LP_DEFINE_FUNCTION, id, id, id, 7);
    RECORD(&records, LP_DEFINE_LINE, id, 8, 'x', 0);
    RECORD(&records, LP_DEFINE_STACK, id, 0, id, 8);
    RECORD(&records, LP_EVENT_THREAD, thread, STORY_PID, 1);
    RECORD(&records, LP_EVENT_COROUTINE, co, id, STORY_PID, 1);
    RECORD(&records, LP_EVENT_RESUME, thread, co);
    RECORD(&records, LP_EVENT_RESUME, thread - 1, co); /* no such thread, which is not none */
    struct lp_recording file = file_of(records, 1);
    struct tally *tally = tally_new(LP_WHOLE);
    const struct lp_names *names = &tally->model.names;
    ck_assert_pstr_eq(lp_replay(&file, &tally->model), NULL);
    ck_assert_uint_eq(tally->coroutines.items[1].state_ns[LP_ON_CPU], 1);
    ck_assert_uint_eq(names->texts.count + names->functions.count + names->stacks.count, 6);
    ck_assert_uint_eq(tally->model.threads.count, 2);
    const struct lp_function *function = lp_function_of(names, lp_frame_of(names, 1)->function);
    ck_assert_str_eq(lp_text_of(names, function->name), "f");
    ck_assert_str_eq(lp_line_of(names, function->file, 8), "x");
    tally_free(tally);
    close(file.fd);
}

/* Some handles stay as they are, and the others are renumbered. */
TEST_EACH(sparse_handles_tell_the_same_story, 4) {
    struct story story = story_random((uint64_t)_i, 3000);
    struct lp_window window = {_i % 2 ? story.end / 2 : 0, UINT64_MAX};
    struct tally *expected = story_play(story, window), *actual = tally_new(window);
    LP_EACH (event, story) {
        event->thread *= 1000;
        event->coroutine *= 700;
    }
    struct lp_recording file = story_record(story, 200);
    ck_assert_pstr_eq(lp_replay(&file, &actual->model), NULL);
    tally_expect_equal(actual, expected);
    tally_free(actual);
    tally_free(expected);
    close(file.fd);
    free(story.items);
}

static const struct {
    uint8_t kind;
    uint64_t id;
    const char *cause;
} too_large[] = {{LP_DEFINE_TEXT, LP_MAX_IDS, "67,108,863 texts"},
                 {LP_DEFINE_FUNCTION, UINT64_MAX, "functions"},
                 {LP_DEFINE_STACK, UINT64_C(1) << 32, "stacks"},
                 {LP_EVENT_THREAD, LP_MAX_THREADS, "1,048,575 threads at once"},
                 {LP_EVENT_COROUTINE, LP_MAX_COROUTINES, "33,554,431 coroutines at once"}};

TEST_EACH(a_larger_id_is_refused, LP_COUNT(too_large)) {
    struct lp_bytes records = {0};
    RECORD(&records, too_large[_i].kind, too_large[_i].id);
    expect_refusal(file_of(records, 1), too_large[_i].cause);
}

TEST(a_deeper_stack_is_refused) {
    struct lp_bytes records = {0};
    for (uint64_t id = 1; id <= LP_MAX_DEPTH + 1; id++)
        RECORD(&records, LP_DEFINE_STACK, id, id - 1);
    expect_refusal(file_of(records, 1), "256 frames");
}

TEST(a_file_that_unpacks_to_too_much_is_refused_unread) {
    struct lp_bytes records = {0};
    while (records.count < 1 << 20) RECORD(&records, LP_EVENT_RESUME, 1, 1);
    ck_assert_uint_eq(expect_refusal(file_of(records, 20), "bytes of records"), 0);
}

TEST_EACH(endless_threads_or_luas_are_refused, 2) {
    struct lp_bytes records = {0};
    for (int i = 0; i < 2 * LP_THREAD_ALLOWANCE; i++)
        RECORD(&records, _i ? LP_EVENT_RUNTIME : LP_EVENT_THREAD, 1);
    expect_refusal(file_of(records, 1), "threads and Luas");
}

TEST(the_most_monotonous_program_is_still_read) {
    static char line[LP_MAX_LOG];
    struct story story = STORY(1, THREAD(0, 1));
    memset(line, 'x', sizeof line - 1);
    while (story.count < (size_t)2 * LP_EXPANSION_ALLOWANCE / sizeof line)
        *LP_APPEND(story) = EVENT(0, LOG, .thread = 1, .text = line);
    struct lp_recording file = story_record(story, 0);
    struct tally *tally = tally_new(LP_WHOLE);
    ck_assert_pstr_eq(lp_replay(&file, &tally->model), NULL);
    ck_assert_uint_eq(tally->model.events, story.count);
    tally_free(tally);
    close(file.fd);
    free(story.items);
}

/* The oldest is ended first. If that walked the chain, this would take many minutes. */
TEST(a_long_chain_of_resumes_ends) {
    enum { LENGTH = 1000000 };
    struct lp_model model;
    lp_model_init(&model, LP_WHOLE);
    lp_model_apply(&model, &THREAD(0, 1));
    for (uint32_t id = 1; id <= LENGTH; id++) {
        lp_model_apply(&model, &COROUTINE(0, id, 0));
        lp_model_apply(&model, &RESUME(0, 1, id));
    }
    lp_model_finish(&model, 1);
    ck_assert_uint_eq(model.live_coroutines, 0);
    lp_model_free(&model);
}

TEST_EACH(a_sum_of_times_that_overflows_is_pointed_out, 2) {
    const uint64_t century = UINT64_C(36525) * 86400 * 1000000000;
    struct lp_report report;
    lp_report_init(&report, LP_WHOLE, (struct lp_analysis_options){0});
    lp_model_apply(&report.model, &THREAD(0, 1));
    for (int id = 1; id <= 5 + _i; id++) lp_model_apply(&report.model, &COROUTINE(0, id, 0));
    lp_model_finish(&report.model, century);
    lp_report_conclude(&report);
    ck_assert_uint_eq(report.model.run.warnings.count, _i);
    if (_i) ck_assert_ptr_nonnull(strstr(report.model.run.warnings.items[0], "584 years"));
    lp_report_free(&report);
}

/* If each were tried on every track, this would take many minutes. */
TEST(a_pile_of_gpu_zones_is_exported) {
    enum { ZONES = 300000 };
    struct story story = STORY(10, THREAD(0, 1));
    while (story.count <= ZONES)
        *LP_APPEND(story) = (struct lp_event){9, LP_EVENT_GPU_ZONE, 1, 0, RARE_BODY, 5, 5};
    struct output output = export_as("trace", 0, story, LP_WHOLE);
    size_t found = 0;
    /* Under ASan, each call of strstr or memmem would check all the rest. */
    for (const char *at = output.text; *at; at++)
        found += *at == '"' && strncmp(at, "\"rare\"", 6) == 0;
    ck_assert_uint_eq(found, (size_t)2 * ZONES);
    free(output.text);
    free(story.items);
}

#define METADATA "{\"start\":[0,0],\"states\":{\"a\":{\"value\":0}}}\n"

/* `row` may have its number in it. */
static void expect_statemap_fault(const char *head, const char *row, int rows, const char *cause) {
    struct lp_statemap_file file;
    const char *gap = strchrnul(row, '#');
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fputs(head, out);
    for (int i = 0; i < rows; i++)
        if (*gap)
            fprintf(out, "%.*s%d%s", (int)(gap - row), row, i, gap + 1);
        else
            fputs(row, out);
    fclose(out);
    char *problem = lp_statemap_parse(&file, text, size, NULL);
    ck_assert_msg(problem && strstr(problem, cause), "the problem is %s", problem);
    free(problem);
    free(text);
    lp_statemap_file_free(&file);
}

TEST(a_huge_object_is_no_statemap) {
    expect_statemap_fault("{\"traceEvents\":[", "{\"ts\":#},\n", 500000, "larger than 4 MB");
    expect_statemap_fault(METADATA "{\"tag\":\"", "sixteen letters ", 300000, "line 2: the object");
}

TEST(a_slip_in_a_large_statemap_is_still_called_one) {
    expect_statemap_fault(METADATA "{\"time\":0\n", "{\"time\":#,\"entity\":\"a\",\"state\":0}\n",
                          200000, "line 3: this is not valid JSON");
}

TEST(a_comma_too_many_at_the_end_is_no_cut) {
    expect_statemap_fault(METADATA "{\"time\":0, }\n", "", 0, "line 2: this is not valid JSON");
    expect_statemap_fault(METADATA "{\"a\":{\"b\":0}", "", 0, "line 2: the file ends inside");
}

TEST(a_statemap_from_any_wall_clock_reads_back) {
    struct story story = STORY(9, EVENT(0, BEGIN, .value = UINT64_MAX, .text = ""), THREAD(0, 1));
    struct output output = export_as("statemap", 0, story, LP_WHOLE);
    struct lp_statemap_file file;
    ck_assert_pstr_eq(lp_statemap_parse(&file, output.text, output.size, NULL), NULL);
    ck_assert_uint_eq(file.start, UINT64_MAX);
    lp_statemap_file_free(&file);
    free(output.text);
    free(story.items);
}

TEST(too_many_entities_are_refused) {
    expect_statemap_fault(METADATA, "{\"time\":0,\"entity\":\"#\",\"state\":0}\n",
                          LP_MAX_ENTITIES + 1, "line 1000002: there are more than 1,000,000");
}

TEST(a_huge_file_is_refused_unread) {
    struct lp_statemap_file file;
    size_t size = ((size_t)LP_MAX_STATEMAP_GB << 30) + 1;
    char *unreadable = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *problem = lp_statemap_parse(&file, unreadable, size, NULL);
    ck_assert_ptr_nonnull(strstr(problem, "at most 2 GB"));
    free(problem);
    lp_statemap_file_free(&file);
    munmap(unreadable, size);
}
