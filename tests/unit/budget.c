#include "src/budget/draft.h"
#include "src/budget/judge.h"
#include "src/report/match.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

#define MS UINT64_C(1000000)

static struct lp_budget budget;
static struct lp_meter meter;

static void read_budget(const char *text) {
    char *problem = lp_budget_read(&budget, text, strlen(text));
    ck_assert_msg(!problem, "%s", problem);
}

TEST(a_budget_is_read_and_written_again) {
    read_budget(
        "\xef\xbb\xbf{\"functions\": [{\"max_cpu_percent\": 2.5, \"match\": \"a\\\"b\", "
        "\"optional\": true}],\r\n"
        "\"max_stall\": \"0.02s\", \"max_leaked\": 0,\r\n"
        "\"coroutines\": [{\"match\": \"x\", \"max_cpu\": \"1m\", \"max_resumes\": 5e4}]}\r\n");
    char *text = lp_budget_text(&budget);
    ck_assert_str_eq(
        text,
        "{\n  \"max_stall\": \"20ms\",\n  \"max_leaked\": 0,\n  \"coroutines\": [\n"
        "    {\"match\": \"x\", \"max_cpu\": \"60s\", \"max_resumes\": 50000}\n  ],\n  "
        "\"functions\": [\n"
        "    {\"match\": \"a\\\"b\", \"max_cpu_percent\": 2.5, \"optional\": true}\n  ]\n}\n");
    free(text);
    lp_budget_free(&budget);
}

TEST(a_tiny_time_is_written_as_it_can_be_read) {
    read_budget("{\"max_cpu\": \"0.02us\"}");
    char *text = lp_budget_text(&budget);
    ck_assert_str_eq(text, "{\n  \"max_cpu\": \"20ns\"\n}\n");
    free(text);
    lp_budget_free(&budget);
}

static const struct {
    const char *text, *named;
} wrong_budgets[] = {
    {"", "empty"},
    {"{}", "no limit"},
    {"[1]", "an object"},
    {"{\"max_stall\": \"1s\"", "ends too early"},
    {"{\"max_stall\": \"1s\"} x", "line 1, column 21"},
    {"{\r\n// why\r\n}", "line 2"},
    {"{\"max_stal\": \"1s\"}", "\"max_stal\""},
    {"{\"MAX_STALL\": \"1s\"}", "\"MAX_STALL\""},
    {"{\"max_resumes\": 1}", "\"max_resumes\""},
    {"{\"max_failed\": 1, \"max_failed\": 2}", "\"max_failed\" is there twice"},
    {"{\"max_stall\": \"20 parsecs\"}", "20 parsecs"},
    {"{\"max_stall\": \"-1s\"}", "-1s"},
    {"{\"max_stall\": 20}", "\"max_stall\" is 20"},
    {"{\"max_heap\": 64}", "\"max_heap\" is 64, but must be a size"},
    {"{\"max_heap\": \"64\"}", "a size"},
    {"{\"max_allocated\": \"20ms\"}", "a size"},
    {"{\"max_leaked\": -1}", "\"max_leaked\" is -1"},
    {"{\"max_leaked\": 1.5}", "is 1.5"},
    {"{\"max_leaked\": 1e999}", "\"max_leaked\""},
    {"{\"max_leaked\": \"0\"}", "without quotes"},
    {"{\"max_leaked\": null}", "is null"},
    {"{\"functions\": {}}", "a list"},
    {"{\"functions\": [\"f\"]}", "entry 1 of \"functions\""},
    {"{\"functions\": [{\"match\": \"f\"}]}", "\"f\" has no limit"},
    {"{\"functions\": [{\"match\": \"\", \"max_resumes\": 1}]}", "\"match\""},
    {"{\"functions\": [{\"match\": \"f\", \"max_stall\": \"1s\"}]}", "\"max_stall\""},
    {"{\"functions\": [{\"match\": \"f\", \"max_cpu_percent\": \"3%\"}]}", "3%"},
    {"{\"coroutines\": [{\"match\": \"f\", \"max_resumes\": 1}, {\"max_resumes\": 1}]}",
     "entry 2 of \"coroutines\": it has no \"match\""},
};

TEST_EACH(a_wrong_budget_names_its_fault, LP_COUNT(wrong_budgets)) {
    char *problem = lp_budget_read(&budget, wrong_budgets[_i].text, strlen(wrong_budgets[_i].text));
    ck_assert_msg(problem && strstr(problem, wrong_budgets[_i].named), "%s",
                  problem ? problem : "it was read");
    free(problem);
    lp_budget_free(&budget);
}

static uint32_t add_function(struct lp_names *names, const char *name, const char *file,
                             int32_t defined) {
    return lp_names_function(names, (struct lp_function){lp_names_text(names, name),
                                                         lp_names_text(names, file), defined});
}

TEST(what_a_glob_matches) {
    static const char *const hits[] = {
        "M.render",           "*.rend?r", "view.lua:7", "src/view.lua:*", "/app/src/view.lua:7",
        "M.render view.lua:*"};
    static const char *const misses[] = {"render",      "view.lua",       "iew.lua:7",
                                         "view.lua:70", "app/view.lua:7", "other view.lua:*"};
    struct lp_names names;
    lp_names_init(&names);
    uint32_t function = add_function(&names, "M.render", "/app/src/view.lua", 7);
    for (size_t i = 0; i < LP_COUNT(hits); i++)
        ck_assert_msg(lp_matches(hits[i], &names, function), "%s", hits[i]);
    for (size_t i = 0; i < LP_COUNT(misses); i++)
        ck_assert_msg(!lp_matches(misses[i], &names, function), "%s", misses[i]);
    char *glob = lp_lasting_match(&names, add_function(&names, "", "old/[id]*.lua", 3));
    ck_assert(lp_matches(glob, &names, add_function(&names, "", "new/[id]*.lua", 9)));
    ck_assert(!lp_matches(glob, &names, add_function(&names, "", "new/d.lua", 9)));
    free(glob);
    lp_names_free(&names);
}

static void start(void) {
    lp_meter_init(&meter, (struct lp_analysis_options){0},
                  budget.entries.count ? lp_stall_limit(&budget) : 0);
    story_add_stacks(&meter.report.model.names);
    meter.report.model.run.rate = 1000;
}

static void play(struct story story) {
    LP_EACH (event, story) lp_model_apply(&meter.report.model, event);
    lp_model_finish(&meter.report.model, story.end);
    lp_report_conclude(&meter.report);
    free(story.items);
}

#define SAMPLE(at, id, where) EVENT(at, SAMPLE, .thread = 1, .coroutine = (id), .stack = (where))

/* Of 100 ms of CPU time, `worker` has 12, and 8 of those in `receive`. It also reads for 30 ms. */
static void play_worker(void) {
    play(STORY(130 * MS, THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY), RESUME(0, 1, 1),
               SAMPLE(4 * MS, 1, IN_WORKER), YIELD(4 * MS, 1), RESUME(10 * MS, 1, 1),
               SAMPLE(18 * MS, 1, IN_RECEIVE), WAIT(18 * MS, 1, LP_KIND_IO, "read\n/etc/hosts"),
               CPU(18 * MS, 1, ASLEEP), CPU(48 * MS, 1, RUNNING),
               EVENT(48 * MS, WAIT_END, .thread = 1), END(48 * MS, 1, FAILED)));
}

static const struct {
    const char *budget, *message;
    enum lp_verdict verdict;
    bool counts, has_no_samples;
} verdicts[] = {
#define OF(scope, match, limit) "{\"" scope "\": [{\"match\": \"" match "\", " limit "}]}"
    {"{\"max_stall\": \"30ms\"}", "30 ms", LP_PASSED},
    {"{\"max_stall\": \"29ms\"}", "read on /etc/hosts, 1 time, at worker app.lua:12",
     LP_FAILED_GATE},
    {"{\"max_stall\": \"29ms\"}", "read on", LP_FAILED_GATE, .counts = true},
    {"{\"max_failed\": 0}", "worker app.lua:10", LP_FAILED_GATE},
    {"{\"max_instructions\": 1000}", "--count-instructions", LP_NO_VERDICT},
    {OF("functions", "worker", "\"max_cpu\": \"12ms\""), ": 12 ms", LP_PASSED},
    {OF("functions", "worker", "\"max_cpu\": \"11ms\""), "receive app.lua:23", LP_FAILED_GATE},
    {OF("functions", "app.lua:*", "\"max_cpu\": \"12ms\""), ": 12 ms", LP_PASSED},
    {OF("functions", "receive", "\"max_cpu_percent\": 7.9"), ": 8%", LP_FAILED_GATE},
    {OF("functions", "receive", "\"max_blocked\": 0"), ": 0", LP_PASSED},
    {OF("functions", "receive", "\"max_resumes\": 0"), ": 1,", LP_FAILED_GATE},
    {OF("functions", "worker", "\"max_blocked\": \"29ms\""), ": 30 ms", LP_FAILED_GATE},
    {OF("functions", "worker", "\"max_cpu\": \"1s\""), "--rate 0", LP_NO_VERDICT,
     .has_no_samples = true},
    {OF("functions", "worker", "\"max_cpu\": \"1s\""), ": 12 ms", LP_PASSED, .counts = true},
    {OF("functions", "worker", "\"max_cpu\": \"1ms\""), "slowed", LP_NO_VERDICT, .counts = true},
    {OF("functions", "worker", "\"max_cpu_percent\": 99"), "slowed", LP_NO_VERDICT, .counts = true},
    {OF("functions", "work", "\"max_cpu\": \"1s\""), "nearest is \"worker\"", LP_NO_VERDICT},
    {OF("functions", "work", "\"max_cpu\": \"1s\", \"optional\": true"), ": 0", LP_PASSED},
    {OF("coroutines", "worker", "\"max_cpu\": \"11ms\""), ": 12 ms", LP_FAILED_GATE,
     .has_no_samples = true},
    {OF("coroutines", "worker", "\"max_resumes\": 2"), ": 2,", LP_PASSED},
    {OF("coroutines", "receive", "\"max_resumes\": 2"), "move the entry", LP_NO_VERDICT},
};

TEST_EACH(a_limit_is_judged, LP_COUNT(verdicts)) {
    struct lp_outcome outcome = {"check"};
    read_budget(verdicts[_i].budget);
    start();
    meter.report.model.run.counts_instructions = verdicts[_i].counts;
    meter.report.model.run.rate *= !verdicts[_i].has_no_samples;
    play_worker();
    lp_judge(&budget, &meter, NULL, &outcome);
    ck_assert_msg(outcome.verdict == verdicts[_i].verdict, "%s", outcome.headline);
    ck_assert_msg(strstr(outcome.cases.items[0].message, verdicts[_i].message), "%s",
                  outcome.cases.items[0].message);
    lp_outcome_free(&outcome);
    lp_meter_free(&meter);
    lp_budget_free(&budget);
}

TEST(a_pooled_task_counts_once) {
    start();
    struct lp_names *names = &meter.report.model.names;
    uint32_t pool =
        lp_names_stack(names, 0, add_function(names, "loop", "/usr/share/lua/pool.lua", 1), 0);
    uint32_t job = lp_names_stack(names, pool, add_function(names, "job", "app.lua", 40), 41);
    play(STORY(9 * MS, THREAD(0, 1), COROUTINE(0, 1, pool), RESUME(0, 1, 1),
               SAMPLE(2 * MS, 1, pool), SAMPLE(9 * MS, 1, job),
               EVENT(9 * MS, THREAD_INSTRUCTIONS, .thread = 1, .value = 30),
               EVENT(9 * MS, STACK_INSTRUCTIONS, .stack = job, .value = 20),
               EVENT(9 * MS, STACK_INSTRUCTIONS, .stack = pool, .value = 10)));
    struct lp_measurement task = lp_meter_read(&meter, &(struct lp_entry){LP_OF_COROUTINES, "job"});
    struct lp_measurement both =
        lp_meter_read(&meter, &(struct lp_entry){LP_OF_COROUTINES, "*.lua:*"});
    ck_assert(task.has_match && task.is_sampled && !both.is_sampled);
    ck_assert_double_eq(task.amounts[LP_CPU_TIME], 7e6);
    ck_assert_double_eq(task.amounts[LP_INSTRUCTIONS], 20);
    ck_assert_double_eq(both.amounts[LP_CPU_TIME], 9e6);
    ck_assert_double_eq(both.amounts[LP_INSTRUCTIONS], 30);
    lp_meter_free(&meter);
}

/* Row 0 is unconfirmed; in row 1 one was collected; in row 2 the others then prove to be held. */
TEST_EACH(an_unconfirmed_leak_counts_unless_its_like_was_collected, 3) {
    struct story story = {.end = 41 * MS};
    start();
    *LP_APPEND(story) = THREAD(0, 1);
    for (uint32_t id = 1; id <= 40; id++) {
        *LP_APPEND(story) = COROUTINE(id * MS, id, WORKER_BODY);
        *LP_APPEND(story) = RESUME(id * MS, 1, id);
        *LP_APPEND(story) = YIELD(id * MS, id);
        if (_i && id == 1) *LP_APPEND(story) = END(id * MS, id, COLLECTED);
        if (_i == 2) *LP_APPEND(story) = EVENT(id * MS, HELD, .coroutine = id);
    }
    play(story);
    ck_assert_uint_eq(meter.report.findings.list.count, 1);
    ck_assert_double_eq(lp_meter_read(&meter, &(struct lp_entry){0}).amounts[LP_LEAKED],
                        ((double[]){40, 0, 39})[_i]);
    lp_meter_free(&meter);
}

TEST(a_draft_leaves_out_what_few_samples_show) {
    start();
    play_worker();
    budget = lp_draft_budget(&meter, LP_DEFAULT_STALL);
    char *text = lp_budget_text(&budget);
    ck_assert_str_eq(text,
                     "{\n  \"max_stall\": \"90ms\",\n  \"max_leaked\": 0,\n  \"max_failed\": 2,\n"
                     "  \"max_cpu\": \"230ms\",\n  \"coroutines\": [\n    {\"match\": \"worker\", "
                     "\"max_cpu\": \"54ms\", "
                     "\"max_blocked\": \"190ms\", \"max_resumes\": 110}\n  ]\n}\n");
    free(text);
    lp_budget_free(&budget);
    lp_meter_free(&meter);
}
