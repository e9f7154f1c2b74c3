#include <sys/mman.h>
#include <unistd.h>

#include "src/record/excerpt.h"
#include "src/record/writer.h"
#include "src/report/incidents.h"
#include "src/report/report.h"
#include "src/wire/stamp.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

#define THRESHOLD (100 * LP_MS)

/* A program as it is being recorded: one thread, and two coroutines of which 2 has yielded. */
struct live {
    int fd;
    struct lp_recorder *recorder;
    struct lp_lens lens;
    struct lp_stalls stalls;
    struct lp_incidents incidents;
    uint32_t stack_offset;
};

static void put(struct live *live, struct lp_event event) {
    event.time *= LP_MS;
    if (event.stack) event.stack += live->stack_offset;
    lp_recorder_put(live->recorder, &event);
}

static struct live *start(size_t most, uint64_t threshold) {
    struct live *live = lp_alloc(sizeof *live);
    live->fd = memfd_create("recording", 0);
    live->recorder = lp_recorder_new(live->fd);
    struct lp_model *model = lp_recorder_model(live->recorder);
    story_add_stacks(&model->names);
    const char *source = "\n\n\n\n\n\n\n\n\n\n\nline_12()\n";
    lp_names_add_source(&model->names, lp_names_text(&model->names, "app.lua"), source,
                        strlen(source));
    live->lens.names = &model->names;
    lp_incidents_init(&live->incidents, &live->lens, threshold, most);
    lp_stalls_listen(&live->stalls, model, &live->lens, &live->incidents.listener, threshold);
    put(live, THREAD(0, 1));
    put(live, COROUTINE(0, 1, WORKER_BODY));
    put(live, COROUTINE(0, 2, RARE_BODY));
    put(live, RESUME(0, 1, 2));
    put(live, YIELD(0, 2));
    return live;
}

static void stop(struct live *live) {
    ck_assert_int_eq(lp_recorder_close(live->recorder, NULL), 0);
    lp_stalls_free(&live->stalls);
    lp_incidents_free(&live->incidents);
    free(live->lens.verdicts.items);
    close(live->fd);
    free(live);
}

/* Times are in milliseconds from here on. */
static void fall_asleep(struct live *live, uint64_t at, enum lp_call_kind kind, const char *call) {
    put(live, WAIT(at, 1, kind, call));
    put(live, CPU(at, 1, ASLEEP));
}

static void wake(struct live *live, uint64_t at) {
    put(live, CPU(at, 1, RUNNING));
    put(live, EVENT(at, WAIT_END, .thread = 1));
}

static void block(struct live *live, uint64_t from, uint64_t to) {
    put(live, RESUME(from, 1, 2));
    fall_asleep(live, from, LP_KIND_IO, "write\n/etc/hosts");
    wake(live, to);
    put(live, YIELD(to, 2));
}

static struct lp_incident *due(struct live *live, uint64_t at) {
    lp_stalls_look(&live->stalls, at * LP_MS);
    return lp_incidents_due(&live->incidents, at * LP_MS);
}

TEST(close_stalls_share_an_incident_and_the_rest_are_counted) {
    struct live *live = start(2, THRESHOLD);
    block(live, 1000, 1150);
    block(live, 1200, 1290);
    block(live, 1400, 1700);
    ck_assert_ptr_null(due(live, 2199));
    const struct lp_incident *first = due(live, 2200);
    ck_assert(first && first->is_closed && first->stalls == 2);
    ck_assert_uint_eq(lp_incident_from(first), 500 * LP_MS);
    ck_assert_uint_eq(first->worst.length, 300 * LP_MS);
    ck_assert_str_eq(first->worst.label, "blocked in worker app.lua:12: write on /etc/hosts");
    for (uint64_t at = 3000; at < 9000; at += 2000) {
        block(live, at, at + 200);
        ck_assert_int_eq(due(live, at + 1000) != NULL, at == 3000);
    }
    ck_assert_uint_eq(live->incidents.beyond_most, 2);
    ck_assert_uint_eq(lp_incidents_need(&live->incidents, 9 * LP_SECOND), UINT64_MAX);
    stop(live);
}

TEST_EACH(saved_incidents_give_way_to_worse_or_later_ones, 2) {
    static const uint64_t lengths[] = {300, 200, 500, 150, 400, 250},
                          kept[][2] = {{500, 400}, {400, 250}};
    struct live *live = start(2, THRESHOLD);
    unsigned saves = 0;
    live->incidents.keeping = _i ? LP_KEEP_LATEST : LP_KEEP_WORST;
    for (size_t i = 0; i < LP_COUNT(lengths); i++) {
        block(live, 2000 * i, 2000 * i + lengths[i]);
        struct lp_incident *incident = due(live, 2000 * i + 1500);
        if (incident) incident->number = ++saves;
        while ((incident = lp_incidents_surplus(&live->incidents)))
            lp_incidents_displace(&live->incidents, incident);
    }
    ck_assert_uint_eq(live->incidents.list.count, 2);
    for (size_t i = 0; i < 2; i++)
        ck_assert_uint_eq(live->incidents.list.items[i].worst.length, kept[_i][i] * LP_MS);
    ck_assert_uint_eq(saves, _i ? 6 : 4);
    ck_assert_uint_eq(live->incidents.beyond_most, 4);
    stop(live);
}

TEST(endless_stream_of_stalls_is_saved_in_parts) {
    struct live *live = start(100, THRESHOLD);
    uint64_t saved = 0;
    for (uint64_t at = 0; at < 20000; at += 200) {
        block(live, at, at + 190);
        const struct lp_incident *incident = due(live, at + 200);
        if (incident) saved += incident->stalls;
    }
    ck_assert_uint_ge(saved, 80);
    lp_stalls_look(&live->stalls, 21 * LP_SECOND);
    for (const struct lp_incident *each; (each = lp_incidents_due(&live->incidents, UINT64_MAX));)
        saved += each->stalls;
    ck_assert_uint_eq(saved, 100);
    stop(live);
}

TEST(hang_is_saved_as_it_grows_and_given_up_once) {
    struct live *live = start(10, THRESHOLD);
    size_t drafts = 0, finals = 0;
    put(live, RESUME(1000, 1, 2));
    fall_asleep(live, 1000, LP_KIND_LOCK, "pthread_mutex_lock");
    for (uint64_t at = 1000; at < 1000000; at += 250) {
        const struct lp_incident *incident = due(live, at);
        if (incident) ++*(incident->is_closed ? &finals : &drafts);
        if (at == 200000)
            ck_assert_uint_eq(lp_incidents_need(&live->incidents, at * LP_MS), 500 * LP_MS);
    }
    ck_assert_uint_eq(drafts, 9); /* after 1, 2, 4 ... 256 seconds */
    ck_assert_uint_eq(finals, 1);
    ck_assert_uint_gt(lp_incidents_need(&live->incidents, 1000 * LP_SECOND), 990 * LP_SECOND);
    wake(live, 1000000);
    ck_assert_ptr_null(due(live, 1001000));
    ck_assert_uint_eq(live->incidents.list.count, 1);
    stop(live);
}

static void idle(struct live *live, uint64_t at) {
    put(live, LOOP_WAIT(at, 1, LP_KIND_SLEEP, "nanosleep"));
    put(live, CPU(at, 1, ASLEEP));
}

/* A loop that runs in a coroutine, and is only known by the resume after its sleep. */
static void turn_of_loop(struct live *live, uint64_t from, uint64_t to) {
    idle(live, from);
    for (uint64_t at = from; at < to; at += 50) ck_assert_ptr_null(due(live, at));
    wake(live, to);
    put(live, RESUME(to, 1, 2));
    put(live, YIELD(to, 2));
}

TEST(idle_loop_is_no_stall) {
    struct live *live = start(10, THRESHOLD);
    put(live, RESUME(0, 1, 1));
    turn_of_loop(live, 0, 2000);
    turn_of_loop(live, 2000, 60000);
    ck_assert_ptr_null(due(live, 60050));
    ck_assert_uint_eq(live->incidents.list.count, 0);
    stop(live);
}

static uint64_t cut(struct live *live) {
    lp_recorder_flush(live->recorder, 0);
    uint64_t offset = (uint64_t)lseek(live->fd, 0, SEEK_CUR);
    lp_recorder_cut(live->recorder);
    return offset;
}

static void report_from(struct live *live, uint64_t offset, struct lp_report *report) {
    struct lp_recording copy = {.fd = memfd_create("copy", 0)};
    lp_recorder_flush(live->recorder, 0);
    struct lp_excerpt excerpt = lp_excerpt_start(live->fd, offset, copy.fd);
    ck_assert_int_eq(lp_recorder_end_copy(live->recorder, copy.fd), 0);
    while (!lp_excerpt_step(&excerpt)) {
    }
    ck_assert_int_eq(excerpt.error, 0);
    lp_report_init(report, LP_WHOLE, (struct lp_analysis_options){0});
    ck_assert_ptr_null(lp_replay(&copy, &report->model));
    ck_assert(report->model.run.complete);
    close(copy.fd);
}

/* The second time, the reader renumbers the stacks. */
TEST_EACH(window_knows_the_loop_the_threshold_and_the_source_from_before_it, 2) {
    struct live *live = start(10, 5 * LP_MS);
    live->stack_offset = _i ? story_add_late_stacks(&lp_recorder_model(live->recorder)->names) : 0;
    struct lp_report report;
    put(live, RESUME(0, 1, 1));
    turn_of_loop(live, 0, 1000);
    turn_of_loop(live, 1000, 2000);
    uint64_t offset = cut(live);
    idle(live, 2000);
    wake(live, 3000);
    report_from(live, offset, &report);
    ck_assert_uint_eq(report.model.window.end, LP_SECOND);
    ck_assert_uint_eq(report.findings.list.count, 0);
    lp_report_free(&report);
    block(live, 3000, 3008);
    report_from(live, offset, &report);
    ck_assert_uint_eq(report.findings.list.count, 1);
    ck_assert_uint_eq(report.findings.list.items[0].tally.max_ns, 8 * LP_MS);
    const struct lp_names *names = &report.model.names;
    uint32_t file = lp_function_of(names, lp_frame_of(names, IN_WORKER)->function)->file;
    ck_assert_pstr_eq(lp_line_of(names, file, 12), "line_12()");
    lp_report_free(&report);
    stop(live);
}

TEST(names_stay_within_their_budget_and_code_leaves_room_for_files) {
    struct lp_names names;
    lp_names_init(&names);
    names.budget = 1 << 16;
    uint32_t known = lp_names_text(&names, "return 0"), stack = 0;
    for (int i = 0; i < 10000; i++) {
        char *code = lp_format("return %d", i);
        lp_names_text(&names, code);
        free(code);
    }
    ck_assert(names.has_refused);
    ck_assert_uint_eq(lp_names_text(&names, "return 0"), known);
    ck_assert_uint_ne(lp_names_text(&names, "@late.lua"), 0);
    for (int32_t line = 0; line < 10000; line++) stack = lp_names_stack(&names, 0, 0, line);
    ck_assert_uint_eq(stack, 0);
    ck_assert_uint_lt(names.texts.count + names.stacks.count, 1000);
    lp_names_free(&names);
}
