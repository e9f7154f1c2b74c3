/* The findings about memory, from made-up events. */
#include "src/budget/judge.h"
#include "src/compare/comparison.h"
#include "src/report/chronicle.h"
#include "src/wire/stamp.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

#define MB (INT64_C(1) << 20)
#define RATE (INT64_C(128) << 10)
#define TURNS 1000

static struct lp_meter meter;
static struct lp_report *const report = &meter.report;
static uint64_t now;

static void put(struct lp_event event) {
    event.time = now;
    lp_model_apply(&report->model, &event);
}

#define PUT(name, ...) put(EVENT(0, name, __VA_ARGS__))

/* With a negative rate, it is a recording that has nothing about memory. */
static void begin(int64_t rate) {
    now = 0;
    lp_meter_init(&meter, (struct lp_analysis_options){0}, 0);
    story_add_stacks(&report->model.names);
    PUT(RUNTIME, .value = STORY_PID, .extra = LP_ROUTE_PATCHED, .text = "Lua 5.4\nlua");
    if (rate >= 0) PUT(MEMORY_RATE, .value = (uint64_t)rate);
    put(THREAD(0, 1));
}

static void finish(void) {
    lp_model_finish(&report->model, now);
    lp_report_conclude(report);
}

static void wait_for_work(void) {
    PUT(WAIT, .thread = 1, .value = LP_KIND_EPOLL, .text = "epoll_wait\n");
    put(CPU(0, 1, ASLEEP));
    now += LP_MS;
    put(CPU(0, 1, RUNNING));
    PUT(WAIT_END, .thread = 1);
}

static void call(uint32_t depth) {
    PUT(DEPTH, .thread = 1, .value = depth, .stack = depth ? 0 : WORKER_BODY);
}

static void brief_turns(int count) {
    for (int i = 0; i < count; i++) {
        wait_for_work();
        call(1);
        now += LP_MS;
        call(0);
    }
}

static void pause_for(uint64_t ns) {
    PUT(PAUSE, .thread = 1);
    now += ns;
    PUT(PAUSE_END, .thread = 1, .stack = IN_RECEIVE);
}

static void allocate(uint32_t stack, int64_t bytes) {
    PUT(WEIGHT, .thread = 1, .stack = stack, .value = (uint64_t)bytes, .extra = LP_SAMPLED_BYTES);
}

static const struct lp_finding *only_finding(enum lp_finding_kind kind) {
    ck_assert_uint_eq(report->findings.list.count, 1);
    ck_assert_int_eq(report->findings.list.items->kind, kind);
    return report->findings.list.items;
}

/* Stalls */

TEST_EACH(a_stall_is_the_collectors_in_one_pause_or_in_many_steps, 2) {
    begin(RATE);
    brief_turns(20);
    wait_for_work();
    call(1);
    now += 10 * LP_MS;
    if (_i) pause_for(30 * LP_MS);
    for (int i = 0; !_i && i < 60; i++) {
        now += LP_MS / 2;
        PUT(STEPS, .thread = 1, .stack = IN_RECEIVE, .value = LP_MS / 2, .extra = 3000);
    }
    PUT(COLLECTION, .thread = 1, .value = 9 * MB, .extra = lp_collection_word(1, 1, true));
    call(0);
    brief_turns(20);
    finish();
    const struct lp_finding *stall = only_finding(LP_FOUND_GC);
    ck_assert_uint_eq(stall->tally.max_ns, 40 * LP_MS);
    ck_assert_uint_eq(stall->stack, IN_RECEIVE);
    ck_assert_uint_eq(stall->bytes, 9 * MB);
    ck_assert_uint_eq(stall->parts.count, 2);
    ck_assert_uint_eq(stall->parts.items[0].total_ns, 30 * LP_MS);
    ck_assert_int_eq(stall->parts.items[1].kind, LP_PART_CPU);
    ck_assert_uint_eq(stall->parts.items[1].total_ns, 10 * LP_MS);
    ck_assert_uint_eq(report->memory.longest.longest_ns, _i ? 30 * LP_MS : 3000);
    lp_meter_free(&meter);
}

/* It is preempted for a fifth of the time, and the last preemption is too long to be in a step. */
TEST(brief_steps_leave_out_brief_preemptions) {
    begin(RATE);
    for (int i = 1; i <= 11; i++) {
        now += i <= 10 ? 200 * LP_US : 0;
        put(CPU(0, 1, PREEMPTED));
        now += i <= 10 ? 50 * LP_US : 4 * LP_MS;
        put(CPU(0, 1, RUNNING));
    }
    PUT(STEPS, .thread = 1, .stack = IN_RECEIVE, .value = LP_MS, .extra = 3000);
    finish();
    ck_assert_uint_eq(report->memory.gc_ns, 800 * LP_US);
    lp_meter_free(&meter);
}

TEST(samples_in_the_collector_do_not_make_a_hog_of_who_set_it_off) {
    begin(RATE);
    uint32_t collecting = lp_names_remark(&report->model.names, IN_RECEIVE, LP_COLLECTOR);
    brief_turns(20);
    wait_for_work();
    call(1);
    PUT(PAUSE, .thread = 1);
    for (int i = 0; i < 50; i++) {
        now += LP_MS;
        PUT(SAMPLE, .thread = 1, .stack = i < 20 ? collecting : IN_WORKER);
        if (i == 19) PUT(PAUSE_END, .thread = 1, .stack = IN_RECEIVE);
    }
    call(0);
    brief_turns(20);
    finish();
    const struct lp_finding *stall = only_finding(LP_FOUND_HOG);
    ck_assert_uint_eq(stall->stack, IN_WORKER);
    ck_assert_uint_eq(stall->parts.count, 2);
    ck_assert_uint_eq(stall->parts.items[0].total_ns, 30 * LP_MS);
    ck_assert_int_eq(stall->parts.items[1].kind, LP_PART_GC);
    lp_meter_free(&meter);
}

static uint32_t add_file(void) {
    struct lp_names *names = &report->model.names;
    struct lp_function chunk = {.file = lp_names_text(names, "content.lua")};
    return lp_names_stack(names, 0, lp_names_function(names, chunk), 0);
}

TEST_EACH(a_file_is_start_up_only_the_first_time_that_the_host_runs_it, 2) {
    begin(RATE);
    uint32_t file = add_file();
    for (int run = 0; run < 3; run++) {
        wait_for_work();
        call(1);
        if (run == _i) pause_for(30 * LP_MS);
        PUT(DEPTH, .thread = 1, .stack = file);
    }
    brief_turns(60);
    finish();
    ck_assert_uint_eq(report->findings.list.count, _i);
    lp_meter_free(&meter);
}

TEST_EACH(a_file_is_start_up_in_each_slice_of_its_first_coroutine, 2) {
    begin(RATE);
    uint32_t file = add_file();
    for (uint32_t id = 1; id <= 2; id++) put(COROUTINE(0, id, file));
    for (int slice = 0; slice < 3; slice++) {
        uint32_t id = slice == 2 && _i ? 2 : 1;
        wait_for_work();
        put(RESUME(0, 1, id));
        if (slice == 2) pause_for(30 * LP_MS);
        put(YIELD(0, id));
    }
    brief_turns(60);
    finish();
    ck_assert_uint_eq(report->findings.list.count, _i);
    lp_meter_free(&meter);
}

static const struct {
    int pauses, percent;
    bool is_start_up, is_found;
} shares[] = {{300, 70, false, true},
              {1000, 50, false, false},
              {50, 90, false, false},
              {300, 70, true, false}};

TEST_EACH(a_collector_needs_a_large_share_and_much_time_after_start_up, LP_COUNT(shares)) {
    begin(RATE);
    call(1);
    for (int i = 0; i < shares[_i].pauses; i++) {
        now += LP_MS / 100 * (100 - shares[_i].percent);
        allocate(i % 4 ? IN_WORKER : IN_RECEIVE, RATE);
        pause_for(LP_MS / 100 * shares[_i].percent);
    }
    call(0);
    if (shares[_i].is_start_up) brief_turns(60);
    finish();
    ck_assert_uint_eq(report->findings.list.count, shares[_i].is_found);
    if (shares[_i].is_found) {
        ck_assert_double_eq_tol(only_finding(LP_FOUND_GC)->share, 0.7, 0.001);
        ck_assert_uint_eq(only_finding(LP_FOUND_GC)->stack, IN_WORKER);
    }
    lp_meter_free(&meter);
}

/* A process of its own, which allocates at `stack` and collects for a part of each millisecond. */
static void run_worker(uint32_t worker, int milliseconds, int percent, uint32_t stack) {
    PUT(THREAD, .thread = worker, .value = STORY_PID + worker, .extra = worker);
    for (int i = 0; i < milliseconds; i++) {
        now += LP_MS / 100 * (100 - percent);
        PUT(WEIGHT, .thread = worker, .stack = stack, .value = RATE, .extra = LP_SAMPLED_BYTES);
        PUT(PAUSE, .thread = worker);
        now += LP_MS / 100 * percent;
        PUT(PAUSE_END, .thread = worker, .stack = RARE_BODY);
    }
    PUT(THREAD_END, .thread = worker);
}

TEST_EACH(the_collectors_of_workers_add_up_unless_a_calm_process_takes_longer, 2) {
    begin(RATE);
    for (uint32_t worker = 2; worker < 6; worker++)
        run_worker(worker, 50, worker % 2 ? 90 : 70, IN_WORKER);
    run_worker(6, _i ? 300 : 100, 10, IN_RECEIVE);
    finish();
    ck_assert_uint_eq(report->findings.list.count, !_i);
    if (!_i) {
        ck_assert_uint_eq(only_finding(LP_FOUND_GC)->tally.total_ns, 160 * LP_MS);
        ck_assert_double_eq_tol(only_finding(LP_FOUND_GC)->share, 0.8, 0.001);
    }
    lp_meter_free(&meter);
}

TEST(a_busy_collector_is_not_blamed_on_another_process) {
    begin(RATE);
    run_worker(2, 200, 70, IN_WORKER);
    run_worker(3, 1000, 10, IN_RECEIVE);
    finish();
    ck_assert_uint_eq(only_finding(LP_FOUND_GC)->stack, IN_WORKER);
    ck_assert_uint_eq(only_finding(LP_FOUND_GC)->other_processes, 1);
    lp_meter_free(&meter);
}

/* Growth. A shape gives the bytes that a line has live after a turn. */

static int64_t rising(int turn) {
    return MB * turn * 20 / TURNS;
}

static int64_t rising_from_the_middle(int turn) {
    return rising(LP_MAX(turn - TURNS / 2, 0));
}

static int64_t loading_and_then_rising(int turn) {
    return MB * 4 * LP_MIN(turn, 50) + rising(turn) / 5;
}

static int64_t doubling(int turn) {
    return turn ? (INT64_C(1) << (31 - __builtin_clz((unsigned)turn))) * MB / 32 : 0;
}

static int64_t rising_and_doubling_once(int turn) {
    return rising(turn) / 2 + (turn > TURNS * 7 / 10 ? 8 * MB : 0);
}

static int64_t levelling_off(int turn) {
    return rising(LP_MIN(turn, TURNS * 7 / 10));
}

static int64_t slowing_down(int turn) {
    return 20 * MB * turn / (turn + TURNS / 8);
}

static int64_t in_batches(int turn) {
    return rising(turn % 260) * 4;
}

static int64_t rising_at_the_end(int turn) {
    return rising(LP_MAX(turn - TURNS * 9 / 10, 0)) * 10;
}

static int64_t hardly_rising(int turn) {
    return rising(turn) / 40;
}

enum twist { NONE, THEN_IDLE, ONLY_MINOR, UNCOLLECTED, ONE_CYCLE, FLAT_HEAP, UNSAMPLED };

static const struct {
    int64_t (*shape)(int turn);
    enum twist twist;
    int megabytes; /* that are found */
} growths[] = {
    {rising, NONE, 20},
    {rising, THEN_IDLE, 20},
    {rising, ONLY_MINOR, 20},
    {rising, UNSAMPLED, 19},
    {rising, UNCOLLECTED, 0},
    {rising, ONE_CYCLE, 0},
    {rising, FLAT_HEAP, 0},
    {rising_and_doubling_once, NONE, 18},
    {doubling, NONE, 16},
    {rising_from_the_middle, NONE, 10},
    {loading_and_then_rising, NONE, 3},
    {levelling_off, NONE, 0},
    {levelling_off, THEN_IDLE, 0},
    {levelling_off, UNSAMPLED, 0},
    {slowing_down, NONE, 0},
    {in_batches, NONE, 0},
    {in_batches, UNSAMPLED, 0},
    {rising_at_the_end, NONE, 0},
    {hardly_rising, NONE, 0},
};

static void play_growth(int64_t (*shape)(int turn), enum twist twist) {
    begin(twist == UNSAMPLED ? 0 : RATE);
    for (int turn = 1; turn <= TURNS; turn++) {
        int64_t change = shape(turn) - shape(turn - 1);
        uint64_t heap = (uint64_t)(30 * MB + (twist == FLAT_HEAP ? 0 : shape(turn)));
        wait_for_work();
        call(1);
        now += LP_MS;
        if (twist != UNSAMPLED) {
            allocate(IN_WORKER, 4 * MB);
            if (change > 0) allocate(IN_RECEIVE, change);
            PUT(LIVE, .stack = IN_RECEIVE, .value = lp_signed_bits(change), .extra = STORY_PID);
        }
        PUT(COUNTER, .value = heap + turn % 40 * MB, .text = "Lua heap 77/1");
        if (twist == ONE_CYCLE ? turn == TURNS / 2 : turn % 40 == 0 && twist != UNCOLLECTED)
            PUT(COLLECTION, .thread = 1, .value = heap,
                .extra = lp_collection_word(1, 1, twist != ONLY_MINOR));
        call(0);
    }
    for (int turn = 0; twist == THEN_IDLE && turn < 100 * TURNS; turn++) wait_for_work();
    finish();
}

TEST_EACH(growth_goes_on_to_the_end_and_floors_bear_it_out, LP_COUNT(growths)) {
    enum twist twist = growths[_i].twist;
    play_growth(growths[_i].shape, twist);
    ck_assert_uint_eq(report->findings.list.count, growths[_i].megabytes > 0);
    bool is_open = twist == UNCOLLECTED || twist == ONE_CYCLE;
    ck_assert_int_eq(report->trends.has_judged, twist != ONLY_MINOR && !is_open);
    ck_assert_int_eq(report->trends.uncollected > 0, is_open);
    ck_assert_int_eq(report->trends.may_grow, twist == ONE_CYCLE);
    LP_EACH (growth, report->findings.list) {
        ck_assert_int_eq(growth->kind, LP_FOUND_GROWTH);
        ck_assert_uint_eq(growth->stack, twist == UNSAMPLED ? 0 : IN_RECEIVE);
        ck_assert_int_eq(growth->confirmed, twist != ONLY_MINOR);
        ck_assert_double_eq_tol((double)growth->bytes / MB, growths[_i].megabytes, 1);
        if (growths[_i].shape == rising) ck_assert_double_eq_tol(growth->per_second / MB, 10, 0.5);
    }
    lp_meter_free(&meter);
}

TEST(a_chronicle_stays_bounded_and_keeps_its_totals) {
    struct lp_chronicle chronicle = {0};
    struct lp_moment moment = {0};
    uint64_t seed = 1;
    lp_chronicle_begin(&chronicle, 0);
    for (uint64_t step = 1; step <= 20000; step++) {
        moment.time += step * step * 1000;
        moment.progress[step / 50 % LP_PROGRESSES] += step * step;
        lp_chronicle_advance(&chronicle, moment);
        uint64_t line = step % 2 ? 1 : 2 + random_below(&seed, 5000);
        lp_chronicle_allocate(&chronicle, line, 1, 10, false);
        lp_chronicle_keep(&chronicle, line, 10);
        EXPECT(chronicle.moments.count <= LP_MOMENTS && chronicle.lines.count <= 1024, "too many");
    }
    size_t last = chronicle.moments.count - 1;
    ck_assert_uint_eq(chronicle.whole->periods[last].allocated, 200000);
    ck_assert_int_eq(chronicle.lines.items[0]->value, 100000);
    for (size_t i = 1; i <= last; i++)
        EXPECT(chronicle.whole->periods[i].low ==
                   (int64_t)chronicle.whole->periods[i - 1].allocated,
               "period %zu does not start where the last one ended", i);
    lp_chronicle_free(&chronicle);
}

/* Gates */

static const struct {
    const char *budget;
    int64_t rate;
    unsigned gaps;
    enum lp_verdict verdict;
} limits[] = {
    {"{\"max_gc_pause\": \"6ms\", \"max_heap\": \"8MB\", \"max_allocated\": \"10MB\"}", RATE, 0,
     LP_PASSED},
    {"{\"max_gc_pause\": \"4ms\"}", RATE, 0, LP_FAILED_GATE},
    {"{\"max_heap\": \"7.9MB\"}", RATE, 0, LP_FAILED_GATE},
    {"{\"max_allocated\": \"9MB\"}", RATE, 0, LP_FAILED_GATE},
    {"{\"functions\": [{\"match\": \"receive\", \"max_allocated\": \"3MB\"}]}", RATE, 0, LP_PASSED},
    {"{\"functions\": [{\"match\": \"worker\", \"max_allocated\": \"9MB\"}]}", RATE, 0,
     LP_FAILED_GATE},
    {"{\"functions\": [{\"match\": \"rare\", \"max_allocated\": \"1KB\"}]}", RATE, 0,
     LP_NO_VERDICT},
    {"{\"functions\": [{\"match\": \"receive\", \"max_allocated\": 0}]}", RATE, 0, LP_FAILED_GATE},
    {"{\"max_allocated\": \"1GB\"}", 0, 0, LP_NO_VERDICT},
    {"{\"max_gc_pause\": \"1s\", \"max_heap\": \"1GB\"}", 0, 0, LP_PASSED},
    {"{\"max_gc_pause\": \"1s\"}", -1, 0, LP_NO_VERDICT},
    {"{\"max_heap\": \"1GB\"}", -1, 0, LP_NO_VERDICT},
    {"{\"max_gc_pause\": \"1s\"}", RATE, LP_MISSES_COLLECTOR, LP_NO_VERDICT},
    {"{\"max_allocated\": \"1GB\"}", RATE, LP_MISSES_ALLOCATIONS, LP_NO_VERDICT},
    {"{\"max_allocated\": \"1MB\"}", RATE, LP_MISSES_ALLOCATIONS, LP_FAILED_GATE},
};

TEST_EACH(a_limit_on_memory_passes_only_what_was_measured, LP_COUNT(limits)) {
    struct lp_budget budget;
    struct lp_outcome outcome = {.command = "check"};
    ck_assert_ptr_null(lp_budget_read(&budget, limits[_i].budget, strlen(limits[_i].budget)));
    begin(limits[_i].rate);
    PUT(MEMORY_GAP, .value = limits[_i].gaps);
    PUT(COUNTER, .value = 8 * MB, .text = "Lua heap 77/1");
    if (limits[_i].rate >= 0) pause_for(5 * LP_MS);
    for (int i = 0; limits[_i].rate > 0 && i < 80; i++)
        allocate(i % 4 ? IN_WORKER : IN_RECEIVE, RATE);
    finish();
    lp_judge(&budget, &meter, NULL, &outcome);
    ck_assert_msg(outcome.verdict == limits[_i].verdict, "%s", outcome.headline);
    lp_outcome_free(&outcome);
    lp_budget_free(&budget);
    lp_meter_free(&meter);
}

static const struct {
    int base, new; /* samples */
    bool is_named;
} changes[] = {{100, 130, false},
               {100, 200, true},
               {0, 3, false},
               {10000, 11000, true},
               {100000, 103000, false}};

TEST_EACH(runs_that_agree_do_not_make_few_samples_sure, LP_COUNT(changes)) {
    struct lp_comparison comparison;
    lp_comparison_init(&comparison);
    comparison.rules = lp_usual_rules(5, 100);
    for (int side = 0; side < 2; side++) {
        begin(RATE);
        allocate(IN_WORKER, 50 * RATE);
        allocate(IN_RECEIVE, (int64_t)(side ? changes[_i].new : changes[_i].base) * RATE);
        finish();
        for (int run = 0; run < 10; run++)
            lp_side_add(&comparison.sides[side], report, &(struct lp_elapsed){0}, false);
        lp_meter_free(&meter);
    }
    lp_comparison_judge(&comparison);
    ck_assert(comparison.allocations.is_known);
    ck_assert_uint_eq(comparison.allocations.count, changes[_i].is_named);
    LP_EACH (change, comparison.allocations)
        ck_assert_str_eq(lp_function_name(comparison.names, change->function), "receive");
    lp_comparison_free(&comparison);
}
