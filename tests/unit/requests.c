/* Requests, their latency and the findings about them, on a made-up server with an event loop. */
#include <stdio.h>

#include "src/export/plan.h"
#include "src/report/report.h"
#include "src/wire/stamp.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

#define WORK UINT64_C(150000) /* nanoseconds of each slice */
#define USUAL (4 * LP_MS)
#define LONG (1400 * WORK)
#define REQUESTS 400

static struct lp_report report;
static uint64_t now, coroutines;

/* "serve:3 query:9" is a stack of the user's, from its outermost frame. Without a line it is C. */
static uint32_t stack(const char *frames) {
    struct lp_names *names = &report.model.names;
    char *copy = lp_copy(frames), *rest = copy;
    uint32_t result = 0;
    while (rest) {
        char *line = strsep(&rest, " "), *name = strsep(&line, ":");
        struct lp_function function = {lp_names_text(names, name), .origin = LP_FROM_C};
        if (line) {
            function.file = lp_names_text(names, "app.lua");
            function.defined = 1000 + (int32_t)function.name;
            function.origin = LP_FROM_FILE;
        }
        result = lp_names_stack(names, result, lp_names_function(names, function),
                                line ? (int32_t)strtol(line, NULL, 10) : 0);
    }
    free(copy);
    return result;
}

static void put(struct lp_event event) {
    lp_model_apply(&report.model, &event);
}

static void open_server(void) {
    now = coroutines = 0;
    lp_report_init(&report, LP_WHOLE, (struct lp_analysis_options){0});
    put(EVENT(0, SAMPLING, .value = 1000));
    put(THREAD(0, 1));
}

static void close_server(void) {
    lp_model_finish(&report.model, now);
    lp_report_conclude(&report);
}

static void off_cpu(enum lp_cpu cpu, uint64_t length) {
    put(EVENT(now, CPU, .thread = 1, .value = cpu));
    put(CPU(now += length, 1, RUNNING));
}

static void idle(uint64_t length) {
    put(EVENT(now, WAIT, .thread = 1, .value = LP_KIND_EPOLL, .text = "epoll_wait\n"));
    off_cpu(LP_CPU_ASLEEP, length);
    put(EVENT(now, WAIT_END, .thread = 1));
}

static void spawn(uint32_t id, const char *body) {
    put(EVENT(now, COROUTINE, .coroutine = id, .stack = stack(body), .value = STORY_PID,
              .extra = ++coroutines));
}

static void run_to(uint32_t id, const char *place) {
    lp_model_slice(&report.model, &(struct lp_whole_slice){now, now + WORK, 1, id, stack(place)});
    now += WORK;
}

static void compute(uint32_t id, const char *place, uint64_t length) {
    for (uint64_t end = now + length; now < end;)
        put(EVENT(now += LP_MS, SAMPLE, .thread = 1, .coroutine = id, .stack = stack(place)));
}

static void finish(uint32_t id) {
    put(END(now += WORK, id, FINISHED));
}

static void request(const char *place, uint64_t wait) {
    spawn(1, "serve:0");
    run_to(1, place);
    idle(wait);
    put(RESUME(now, 1, 1));
    finish(1);
    idle(LP_MS);
}

static const struct lp_latency *latency_of(const char *name) {
    LP_EACH (task, report.tasks.tasks)
        if (task->latency && !strcmp(lp_function_name(&report.model.names, task->function), name))
            return task->latency;
    ck_abort_msg("%s has no latency", name);
}

static void expect_latency(const char *name, uint64_t count, uint64_t median) {
    ck_assert_uint_eq(latency_of(name)->count, count);
    ck_assert_double_eq_tol(lp_percentile(latency_of(name), 50), median, median * 0.002);
}

/* The last of that kind, of which there must be so many. */
static const struct lp_finding *found(enum lp_finding_kind kind, size_t count) {
    const struct lp_finding *last = NULL;
    size_t seen = 0;
    LP_EACH (finding, report.findings.list)
        if (finding->kind == kind) last = finding, seen++;
    ck_assert_uint_eq(seen, count);
    return last;
}

#define QUERY "serve:5 checkout:10 query:20 receive"
#define READ "serve:3 read"

enum cause { UPSTREAM, COMPUTING, COLLECTING, BLOCKING, STALL, PREEMPTION, QUEUE, LATE_WAKE };

static void delay_while_suspended(enum cause cause) {
    if (cause == UPSTREAM) idle(LONG);
    if (cause == PREEMPTION) off_cpu(LP_CPU_PREEMPTED, LONG);
    if (cause == LATE_WAKE) idle(LONG);
    for (uint64_t end = now + LONG; cause == QUEUE && now < end;) run_to(2, "export:30 yield");
    if (cause != STALL) return;
    put(RESUME(now, 1, 2));
    compute(2, "export:31 sort_rows:40", LONG);
    put(EVENT(now, YIELD, .coroutine = 2, .stack = stack("export:30 yield")));
}

static void delay_while_running(enum cause cause, const char *place) {
    if (cause == COMPUTING) compute(1, place, LONG);
    if (cause == COLLECTING) {
        put(EVENT(now, PAUSE, .thread = 1));
        put(EVENT(now += LONG, PAUSE_END, .thread = 1, .stack = stack(place)));
    }
    if (cause != BLOCKING) return;
    put(EVENT(now, WAIT, .thread = 1, .stack = stack(place), .value = LP_KIND_IO,
              .text = "fsync\n/log"));
    off_cpu(LP_CPU_ASLEEP, LONG);
    put(EVENT(now, WAIT_END, .thread = 1));
}

static const struct {
    enum lp_part_kind kind;
    const char *place; /* NULL if there is no finding */
} causes[] = {[UPSTREAM] = {LP_PART_SUSPENDED, QUERY},
              [COMPUTING] = {LP_PART_CPU, "serve:5 checkout:11 decode:50"},
              [COLLECTING] = {LP_PART_GC, "serve:5 checkout:11 decode:51"},
              [BLOCKING] = {LP_PART_WAIT, "serve:5 checkout:12 flush"},
              [STALL] = {LP_PART_RUNNABLE, "export:31 sort_rows:40"},
              [LATE_WAKE] = {0}};

TEST_EACH(a_slow_finding_has_its_cause_unless_the_machine_was_busy, LP_COUNT(causes)) {
    open_server();
    spawn(2, "export:0");
    run_to(2, "export:30 yield");
    for (int i = 0; i < REQUESTS; i++) {
        if (i % 100 != 70) {
            request(QUERY, USUAL);
            continue;
        }
        if (_i == LATE_WAKE) off_cpu(LP_CPU_PREEMPTED, LONG);
        spawn(1, "serve:0");
        run_to(1, QUERY);
        idle(USUAL);
        delay_while_suspended(_i);
        put(RESUME(now, 1, 1));
        delay_while_running(_i, causes[_i].place);
        finish(1);
    }
    close_server();
    expect_latency("serve", REQUESTS, USUAL + 2 * WORK);
    ck_assert_uint_eq(latency_of("serve")->max_ns, LONG + USUAL + 2 * WORK);
    const struct lp_finding *slow = found(LP_FOUND_SLOW, causes[_i].place != NULL);
    if (slow) {
        ck_assert_uint_eq(slow->tally.count, REQUESTS / 100);
        ck_assert_int_eq(slow->cause, causes[_i].kind);
        ck_assert_uint_eq(slow->stack, stack(causes[_i].place));
        ck_assert_double_eq_tol(slow->extra_ns, LONG, LP_MS);
        uint64_t sum = 0;
        LP_EACH (part, slow->parts) sum += part->total_ns;
        ck_assert_uint_eq(sum, slow->tally.max_ns);
    }
    lp_report_free(&report);
}

/* It answers just before it yields, or just after. Otherwise its stall has nothing to do with the
 * wait, and ends in the middle of it. */
enum other_stall { ENDS_FIRST, GOES_ON, IS_UNRELATED, OTHER_STALLS };

static void wait_for_other_thread(enum other_stall stall) {
    put(EVENT(now, WAIT, .thread = 1, .value = LP_KIND_EPOLL, .text = "epoll_wait\n"));
    put(EVENT(now, CPU, .thread = 1, .value = LP_CPU_ASLEEP));
    put(EVENT(now, CPU, .thread = 2, .value = LP_CPU_RUNNING));
    put(EVENT(now, WAIT_END, .thread = 2));
    put(RESUME(now, 2, 2));
    for (uint64_t end = now + LONG; now < end;)
        put(EVENT(now += LP_MS, SAMPLE, .thread = 2, .coroutine = 2,
                  .stack = stack("export:31 sort_rows:40")));
    if (stall != GOES_ON) put(EVENT(now, YIELD, .coroutine = 2, .stack = stack("export:30 yield")));
    put(CPU(now += stall == IS_UNRELATED ? LONG / 2 : WORK, 1, RUNNING));
    put(EVENT(now, WAIT_END, .thread = 1));
    put(RESUME(now, 1, 1));
    if (stall == GOES_ON) put(EVENT(now, YIELD, .coroutine = 2, .stack = stack("export:30 yield")));
    put(EVENT(now, WAIT, .thread = 2, .value = LP_KIND_EPOLL, .text = "epoll_wait\n"));
    put(EVENT(now, CPU, .thread = 2, .value = LP_CPU_ASLEEP));
}

TEST_EACH(a_wait_that_ends_with_the_stall_of_another_thread_is_behind_it, OTHER_STALLS) {
    open_server();
    put(THREAD(0, 2));
    put(EVENT(0, WAIT, .thread = 2, .value = LP_KIND_EPOLL, .text = "epoll_wait\n"));
    put(EVENT(0, CPU, .thread = 2, .value = LP_CPU_ASLEEP));
    spawn(2, "export:0");
    for (int i = 0; i < REQUESTS; i++) {
        request(QUERY, USUAL);
        if (i % 100 != 70) continue;
        spawn(1, "serve:0");
        run_to(1, QUERY);
        wait_for_other_thread(_i);
        finish(1);
    }
    close_server();
    const struct lp_finding *slow = found(LP_FOUND_SLOW, 1);
    ck_assert_uint_eq(slow->tally.count, REQUESTS / 100);
    ck_assert_uint_eq(slow->stack, stack(_i == IS_UNRELATED ? QUERY : "export:31 sort_rows:40"));
    if (_i != IS_UNRELATED) ck_assert_int_eq(report.findings.list.items->kind, LP_FOUND_HOG);
    lp_report_free(&report);
}

enum spread { STEADY, WIDE, TWO_WAYS, WARM_UP, ONE_BLIP, SPREADS };

TEST_EACH(a_usual_spread_of_latency_is_no_finding, SPREADS) {
    uint64_t seed = 1;
    open_server();
    for (int i = 0; i < REQUESTS; i++) {
        uint64_t halvings = (uint64_t)__builtin_ctzll(random_next(&seed) | 512);
        const uint64_t waits[] = {
            [STEADY] = LONG,
            [WIDE] = halvings * 5 * USUAL + random_below(&seed, 5 * USUAL),
            [TWO_WAYS] = i % 5 ? USUAL : LONG,
            [WARM_UP] = i < 8 ? LONG : USUAL,
            [ONE_BLIP] = i == 200 ? 8 * USUAL : USUAL,
        };
        request(QUERY, waits[_i]);
    }
    close_server();
    found(LP_FOUND_SLOW, 0);
    lp_report_free(&report);
}

TEST(a_router_gives_each_handler_its_own_latency) {
    open_server();
    for (int i = 0; i < REQUESTS; i++) {
        spawn(1, "serve:0");
        run_to(1, "serve:4 authorise:60 receive");
        idle(LP_MS);
        run_to(1, i % 50 == 1 ? "serve:5 events:70 wait" : QUERY);
        idle(i % 50 == 1 ? LONG : USUAL);
        put(RESUME(now, 1, 1));
        finish(1);
    }
    close_server();
    expect_latency("events", REQUESTS / 50, LP_MS + LONG + 3 * WORK);
    ck_assert_uint_ge(latency_of("checkout")->count, REQUESTS - REQUESTS / 50 - 1);
    found(LP_FOUND_SLOW, 0);
    lp_report_free(&report);
}

/* Some are long and some short, and their clients think for long now and then. */
TEST_EACH(a_connection_makes_a_request_of_each_trip, 2) {
    int each = _i ? REQUESTS : 5;
    open_server();
    for (int i = 0; i < REQUESTS; i += each) {
        spawn(1, "serve:0");
        for (int trip = i; trip < i + each; trip++) {
            run_to(1, READ);
            idle(trip % 37 == 20 ? 5 * LONG : LP_MS);
            run_to(1, QUERY);
            idle(trip == 300 ? LONG : USUAL);
        }
        run_to(1, READ);
        idle(LP_MS);
        put(RESUME(now, 1, 1));
        finish(1);
    }
    close_server();
    expect_latency("serve", REQUESTS, USUAL + 2 * WORK);
    ck_assert_uint_eq(found(LP_FOUND_SLOW, 1)->stack, stack(QUERY));
    lp_report_free(&report);
}

TEST(a_loop_within_a_request_does_not_cut_it) {
    open_server();
    for (int i = 0; i < REQUESTS; i++) {
        spawn(1, "serve:0");
        for (int item = 0; item < (i == 300 ? 50 : 3); item++) {
            run_to(1, QUERY);
            idle(USUAL);
        }
        put(RESUME(now, 1, 1));
        finish(1);
    }
    close_server();
    expect_latency("serve", REQUESTS, 3 * USUAL + 4 * WORK);
    ck_assert_uint_eq(found(LP_FOUND_SLOW, 1)->parts.items->count, 50);
    lp_report_free(&report);
}

TEST_EACH(nor_does_a_reply_that_is_read_in_pieces, 2) {
    open_server();
    for (int i = 0; i < REQUESTS; i++) {
        spawn(1, "serve:0");
        for (int step = 0; step < 4; step++) {
            run_to(1, step == 3 * _i ? "serve:9 send" : READ);
            idle(USUAL);
        }
        put(RESUME(now, 1, 1));
        finish(1);
    }
    close_server();
    expect_latency("serve", REQUESTS, 4 * USUAL + 5 * WORK);
    lp_report_free(&report);
}

TEST(a_worker_that_finds_more_work_or_none_is_not_slow) {
    open_server();
    spawn(1, "serve:0");
    run_to(1, "serve:3 pop:80 wait");
    for (int i = 0; i < REQUESTS; i++) {
        idle(LP_MS);
        for (int job = 0; job < (i % 100 == 70 ? 26 : 1); job++) {
            run_to(1, QUERY);
            idle(USUAL);
        }
        run_to(1, "serve:3 pop:80 wait");
        for (int look = 0; look < 10; look++) {
            idle(LP_MS);
            put(RESUME(now, 1, 1));
            put(EVENT(now += 1000, YIELD, .coroutine = 1, .stack = stack("serve:3 pop:80 wait")));
        }
    }
    idle(10 * LP_SECOND);
    close_server();
    expect_latency("serve", REQUESTS + 100, USUAL + 2 * WORK);
    ck_assert_uint_eq(report.findings.list.count, 0);
    lp_report_free(&report);
}

TEST_EACH(a_request_ends_where_its_host_never_resumes_it, 2) {
    open_server();
    for (int i = 0; i < REQUESTS; i++) {
        spawn(1, "serve:0");
        run_to(1, QUERY);
        idle(USUAL);
        run_to(1, _i ? "serve:6 ngx.exit" : "serve:6 coroutine._yield");
        idle(LONG);
    }
    close_server();
    expect_latency("serve", REQUESTS, USUAL + 2 * WORK);
    lp_report_free(&report);
}

static const struct {
    const char *place;
    bool is_stuck;
} last_places[] = {{QUERY, true},
                   {"serve:4 acquire:90 wait", true},
                   {"serve:4 ask:95 wait", true},
                   {"serve:2 pop:80 wait", false},
                   {"serve:7 sleep", false},
                   {"serve:9 shut_down:99 wait", false}};

TEST_EACH(a_ticker_is_stuck_where_it_used_to_pass, LP_COUNT(last_places)) {
    open_server();
    spawn(1, "serve:0");
    for (int i = 0; i < 20; i++) {
        run_to(1, QUERY);
        idle(USUAL);
        run_to(1, "serve:7 sleep");
        idle(USUAL);
    }
    run_to(1, last_places[_i].place);
    idle(3 * LP_SECOND);
    close_server();
    const struct lp_finding *stuck = found(LP_FOUND_STUCK, last_places[_i].is_stuck);
    if (stuck) ck_assert_uint_eq(stuck->stack, stack(last_places[_i].place));
    if (stuck) ck_assert_uint_eq(stuck->tally.max_ns, 3 * LP_SECOND);
    ck_assert_uint_eq(report.totals.suspensions.items->oldest_ns, 3 * LP_SECOND);
    lp_report_free(&report);
}

TEST(requests_that_all_begin_at_once_are_no_warm_up) {
    enum { AT_ONCE = 12000 };
    open_server();
    for (uint32_t id = 1; id <= AT_ONCE; id++) {
        spawn(id, "serve:0");
        run_to(id, QUERY);
    }
    for (uint32_t id = 1; id <= AT_ONCE; id++) {
        idle(id == AT_ONCE ? 20 * LP_SECOND : 0);
        put(RESUME(now, 1, id));
        finish(id);
    }
    close_server();
    expect_latency("serve", AT_ONCE, (AT_ONCE + 1) * WORK);
    const struct lp_parts *parts = &found(LP_FOUND_SLOW, 1)->parts;
    ck_assert_int_eq(parts->items[parts->count - 1].kind, LP_PART_CPU);
    ck_assert_uint_eq(parts->items[parts->count - 1].total_ns, 2 * WORK);
    lp_report_free(&report);
}

/* It holds the thread no longer than any other, so nothing else would give it a row. */
TEST(the_slowest_request_stays_whole_among_very_many) {
    struct lp_plan plan;
    struct lp_window slowest = {0};
    uint64_t ordinal = 0;
    open_server();
    lp_plan_init(&plan, &report.model, (struct lp_limits){1000, 20, 1});
    for (int i = 0; i < 30000; i++) {
        if (i == 7000) slowest = (struct lp_window){now, now + LONG + 2 * WORK};
        request(QUERY, i == 7000 ? LONG : USUAL + (uint64_t)i);
        if (i == 7000) ordinal = report.model.entities;
    }
    close_server();
    uint32_t row = lp_map_get(&plan.row_index, ordinal);
    ck_assert(row && lp_is_kept_whole(plan.rows.items[row - 1].wholes, slowest.begin, slowest.end));
    ck_assert_uint_lt(plan.ended.count, 5000);
    ck_assert_uint_lt(latency_of("serve")->buckets.count, 10);
    lp_plan_free(&plan);
    lp_report_free(&report);
}
