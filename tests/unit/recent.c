#include "src/report/recent.h"

#include "tests/unit/story.h"
#include "tests/unit/unit.h"

#define STALL 1000
#define PLAY(...) play(STORY(0, __VA_ARGS__))
#define WAIT_END(at, on) EVENT(at, WAIT_END, .thread = (on))
#define SAMPLE(at, where) EVENT(at, SAMPLE, .thread = 1, .coroutine = 1, .stack = (where))

/* An event loop on thread 1, which has slept once, and a coroutine that it runs from 20 on. */
#define LOOP_RESUMES_WORKER                                                                        \
    THREAD(0, 1), LOOP_WAIT(0, 1, LP_KIND_EPOLL, "epoll_wait\n"), CPU(5, 1, ASLEEP),               \
        CPU(10, 1, RUNNING), WAIT_END(10, 1), COROUTINE(20, 1, WORKER_BODY), RESUME(20, 1, 1)

static struct lp_model model;
static struct lp_recent *recent;
static struct lp_glance glance;

static void start(void) {
    lp_model_init(&model, LP_WHOLE);
    story_add_stacks(&model.names);
    recent = lp_recent_new(&model, (struct lp_analysis_options){.stall = STALL});
}

static void play(struct story story) {
    LP_EACH (event, story) lp_model_apply(&model, event);
    free(story.items);
}

static void take(uint64_t time) {
    lp_glance_free(&glance);
    glance = lp_recent_take(recent, time);
    lp_glance_sort(&glance, LP_BY_CPU, false);
}

static void stop(void) {
    lp_glance_free(&glance);
    lp_recent_free(recent);
    lp_model_free(&model);
}

static uint32_t function_at(uint32_t stack) {
    return lp_frame_of(&model.names, stack)->function;
}

TEST(open_spans_count_once_in_each_interval) {
    start();
    PLAY(THREAD(0, 1), THREAD(0, 2), CPU(0, 2, ASLEEP), COROUTINE(30, 1, WORKER_BODY),
         RESUME(30, 1, 1));
    take(100);
    ck_assert_uint_eq(glance.groups.items[0].cpu_ns, 70);
    take(300);
    ck_assert_uint_eq(glance.begin, 100);
    ck_assert_uint_eq(glance.threads.items[0].state_ns[LP_ON_CPU], 200);
    ck_assert_uint_eq(glance.threads.items[1].state_ns[LP_BLOCKED], 200);
    ck_assert_int_eq(glance.threads.items[1].state, LP_BLOCKED);
    ck_assert_uint_eq(glance.groups.items[0].cpu_ns, 200);
    PLAY(YIELD(310, 1), CPU(350, 2, RUNNING));
    take(400);
    ck_assert_uint_eq(glance.groups.items[0].cpu_ns, 10);
    ck_assert_uint_eq(glance.threads.items[1].state_ns[LP_BLOCKED], 50);
    ck_assert_uint_eq(glance.threads.items[1].state_ns[LP_ON_CPU], 50);
    stop();
}

TEST(threads_that_ended_share_a_row_for_one_interval) {
    start();
    PLAY(THREAD(0, 1), EVENT(10, THREAD_END, .thread = 1), THREAD(20, 1), THREAD(20, 2),
         EVENT(50, THREAD_END, .thread = 2));
    take(100);
    ck_assert_uint_eq(glance.threads.count, 2);
    ck_assert_uint_eq(glance.threads.items[0].state_ns[LP_ON_CPU], 80);
    ck_assert_int_eq(glance.threads.items[1].tid, 0);
    ck_assert_uint_eq(glance.threads.items[1].state_ns[LP_ON_CPU], 40);
    take(200);
    ck_assert_uint_eq(glance.threads.count, 1);
    stop();
}

TEST_EACH(intervals_add_up_to_the_whole, 20) {
    struct story story = story_random((uint64_t)_i, 3000);
    struct tally *whole = story_play(story, LP_WHOLE);
    uint64_t rest[LP_STATE_COUNT] = {0}, cpu_ns = 0;
    LP_EACH (thread, whole->threads)
        for (int i = 0; i < LP_STATE_COUNT; i++) rest[i] += thread->state_ns[i];
    LP_EACH (coroutine, whole->coroutines) cpu_ns += coroutine->state_ns[LP_ON_CPU];
    start();
    for (size_t at = 0; at < story.count; at++) {
        lp_model_apply(&model, &story.items[at]);
        if (at % 37 && at + 1 < story.count) continue;
        take(at + 1 < story.count ? (model.now + story.items[at + 1].time) / 2 : story.end);
        LP_EACH (thread, glance.threads)
            for (int i = 0; i < LP_STATE_COUNT; i++) rest[i] -= thread->state_ns[i];
        LP_EACH (group, glance.groups) cpu_ns -= group->cpu_ns;
    }
    for (int i = 0; i < LP_STATE_COUNT; i++) ck_assert_uint_eq(rest[i], 0);
    ck_assert_uint_eq(cpu_ns, 0);
    stop();
    tally_free(whole);
    free(story.items);
}

TEST(groups_are_counted_placed_and_sorted) {
    start();
    PLAY(THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY), COROUTINE(0, 2, RARE_BODY),
         COROUTINE(0, 3, RARE_BODY), COROUTINE(0, 4, RARE_BODY), YIELD(0, 3), YIELD(0, 4),
         RESUME(0, 1, 1), YIELD(50, 1), RESUME(50, 1, 2), CPU(50, 1, ASLEEP), CPU(70, 1, RUNNING),
         EVENT(70, YIELD, .coroutine = 2, .stack = IN_WORKER), RESUME(80, 1, 1),
         END(80, 1, FINISHED));
    take(100);
    const struct lp_recent_group *first = glance.groups.items;
    ck_assert_uint_eq(glance.resumes, 3);
    ck_assert_uint_eq(glance.started, 2);
    ck_assert_uint_eq(first->body, function_at(WORKER_BODY));
    ck_assert_uint_eq(first->count, 0);
    lp_glance_sort(&glance, LP_BY_COUNT, false);
    ck_assert_uint_eq(first->count, 3);
    ck_assert_uint_eq(first->site, IN_RECEIVE);
    ck_assert_uint_eq(first->at_site, 2);
    lp_glance_sort(&glance, LP_BY_BLOCKING, false);
    ck_assert_uint_eq(first->blocking_ns, 20);
    take(200);
    ck_assert_uint_eq(glance.groups.count, 1);
    stop();
}

TEST(a_loops_own_wait_is_neither_blocking_nor_a_stall) {
    start();
    PLAY(THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY), RESUME(0, 1, 1),
         WAIT(0, 1, LP_KIND_EPOLL, "epoll_wait\n"), CPU(0, 1, ASLEEP));
    take(5000);
    ck_assert_uint_eq(glance.groups.items[0].blocking_ns, 0);
    ck_assert_uint_eq(glance.stalls.count, 0);
    stop();
}

TEST(functions_are_those_of_the_interval) {
    start();
    PLAY(LOOP_RESUMES_WORKER, SAMPLE(50, IN_RECEIVE), SAMPLE(60, IN_WORKER));
    take(60);
    const struct lp_function_total *first = glance.functions.items;
    ck_assert_uint_eq(first->function, function_at(IN_RECEIVE));
    ck_assert_uint_eq(first->self_ns, 30);
    lp_glance_sort(&glance, LP_BY_CPU, true);
    ck_assert_uint_eq(first->function, function_at(IN_WORKER));
    ck_assert_uint_eq(first->total_ns, 40);
    PLAY(SAMPLE(65, IN_WORKER));
    take(100);
    ck_assert_uint_eq(glance.functions.count, 1);
    ck_assert_uint_eq(glance.functions.items[0].total_ns, 5);
    stop();
}

TEST(a_stall_is_in_progress_and_then_over) {
    start();
    PLAY(LOOP_RESUMES_WORKER, WAIT(100, 1, LP_KIND_IO, "read\n/a"), CPU(100, 1, ASLEEP));
    take(5100);
    ck_assert_uint_eq(glance.stalls.count, 1);
    ck_assert(glance.stalls.items[0].in_progress);
    ck_assert_uint_eq(glance.stalls.items[0].finding.tally.total_ns, 5080);
    ck_assert_uint_eq(glance.groups.items[0].blocking_ns, 5000);
    PLAY(CPU(6100, 1, RUNNING), WAIT_END(6100, 1), YIELD(6100, 1),
         LOOP_WAIT(6100, 1, LP_KIND_EPOLL, "epoll_wait\n"), WAIT_END(6200, 1), RESUME(6200, 1, 1));
    take(9000);
    ck_assert_uint_eq(glance.stall_count, 2);
    ck_assert(glance.stalls.items[0].in_progress && !glance.stalls.items[1].in_progress);
    ck_assert_int_eq(glance.stalls.items[0].finding.kind, LP_FOUND_HOG);
    ck_assert_uint_eq(glance.stalls.items[1].finding.tally.total_ns, 6080);
    ck_assert_str_eq(glance.stalls.items[1].finding.target, "/a");
    stop();
}

TEST(only_the_latest_stalls_are_kept) {
    uint64_t at = 20;
    start();
    PLAY(LOOP_RESUMES_WORKER);
    for (int i = 0; i < 1050; i++) {
        at += 2000;
        PLAY(YIELD(at, 1), LOOP_WAIT(at, 1, LP_KIND_EPOLL, "epoll_wait\n"), WAIT_END(at, 1),
             RESUME(at, 1, 1));
    }
    take(at);
    ck_assert_uint_eq(glance.stall_count, 1050);
    ck_assert_uint_eq(glance.stalls.count, LP_RECENT_STALLS);
    LP_EACH (stall, glance.stalls) {
        ck_assert_uint_eq(stall->finding.end, at);
        at -= 2000;
    }
    stop();
}
