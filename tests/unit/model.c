#include "tests/unit/story.h"
#include "tests/unit/unit.h"

/* Every state that is not listed must have no time. */
#define EXPECT_STATES(totals, ...)                                                                 \
    for (int state = 0; state < LP_STATE_COUNT; state++)                                           \
    ck_assert_msg((totals)->state_ns[state] == ((uint64_t[LP_STATE_COUNT]){__VA_ARGS__})[state],   \
                  "%s for %" PRIu64 " ns", lp_states[state].name, (totals)->state_ns[state])

static struct totals *thread(struct tally *tally, size_t tid) {
    ck_assert_uint_lt(tid, tally->threads.count);
    return &tally->threads.items[tid];
}

static struct totals *coroutine(struct tally *tally, size_t number) {
    ck_assert_uint_lt(number, tally->coroutines.count);
    return &tally->coroutines.items[number];
}

static struct tally *play(struct story story) {
    struct tally *tally = story_play(story, LP_WHOLE);
    free(story.items);
    return tally;
}

TEST(coroutine_runs_and_is_suspended) {
    struct tally *tally =
        play(STORY(100, THREAD(0, 1), COROUTINE(10, 1, WORKER_BODY), RESUME(10, 1, 1), YIELD(15, 1),
                   RESUME(40, 1, 1), END(60, 1, FAILED)));
    EXPECT_STATES(thread(tally, 1), [LP_ON_CPU] = 100);
    EXPECT_STATES(coroutine(tally, 1), [LP_ON_CPU] = 25, [LP_SUSPENDED] = 25);
    ck_assert_uint_eq(coroutine(tally, 1)->resumes, 2);
    ck_assert_uint_eq(coroutine(tally, 1)->longest_slice, 20);
    ck_assert_int_eq(coroutine(tally, 1)->fate, LP_FATE_FAILED);
    tally_free(tally);
}

static const struct {
    enum lp_call_kind kind;
    enum lp_state state;
} sleeps[] = {{LP_KIND_IO, LP_IO},         {LP_KIND_LOCK, LP_FUTEX},   {LP_KIND_SLEEP, LP_WAITING},
              {LP_KIND_CHILD, LP_WAITING}, {LP_KIND_POLL, LP_WAITING}, {LP_KIND_EPOLL, LP_WAITING},
              {LP_KIND_OTHER, LP_BLOCKED}};

/* The kernel says when, and the call says why: time on CPU within a call is not a wait. */
TEST_EACH(coroutine_has_the_state_of_its_thread, LP_COUNT(sleeps)) {
    struct tally *tally = play(STORY(100, THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY),
                                     RESUME(0, 1, 1), WAIT(10, 1, sleeps[_i].kind, "call\n"),
                                     CPU(12, 1, ASLEEP), CPU(42, 1, PREEMPTED), CPU(49, 1, RUNNING),
                                     EVENT(50, WAIT_END, .thread = 1), YIELD(60, 1)));
    ck_assert_uint_eq(thread(tally, 1)->state_ns[sleeps[_i].state], 30);
    ck_assert_uint_eq(thread(tally, 1)->state_ns[LP_ON_CPU], 63);
    ck_assert_uint_eq(coroutine(tally, 1)->state_ns[sleeps[_i].state], 30);
    ck_assert_uint_eq(coroutine(tally, 1)->state_ns[LP_RUNNABLE], 7);
    ck_assert_uint_eq(coroutine(tally, 1)->state_ns[LP_ON_CPU], 23);
    tally_free(tally);
}

TEST(sleep_outside_a_call_is_blocked) {
    struct tally *tally = play(STORY(100, THREAD(0, 1), CPU(10, 1, ASLEEP), CPU(30, 1, RUNNING),
                                     EVENT(50, THREAD_END, .thread = 1)));
    EXPECT_STATES(thread(tally, 1), [LP_ON_CPU] = 30, [LP_BLOCKED] = 20);
    tally_free(tally);
}

TEST(nested_resume_charges_only_the_innermost) {
    struct tally *tally =
        play(STORY(100, THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY), COROUTINE(0, 2, WORKER_BODY),
                   RESUME(0, 1, 1), RESUME(10, 1, 2), CPU(20, 1, PREEMPTED), CPU(25, 1, RUNNING),
                   YIELD(40, 2), YIELD(70, 1)));
    EXPECT_STATES(coroutine(tally, 1), [LP_ON_CPU] = 40, [LP_RESUMING] = 30, [LP_SUSPENDED] = 30);
    EXPECT_STATES(coroutine(tally, 2), [LP_ON_CPU] = 25, [LP_RUNNABLE] = 5, [LP_SUSPENDED] = 70);
    ck_assert_uint_eq(coroutine(tally, 1)->longest_slice, 70);
    ck_assert_int_eq(coroutine(tally, 2)->fate, LP_FATE_OUTLIVED);
    tally_free(tally);
}

TEST(fibers_yield_out_of_order) {
    struct tally *tally =
        play(STORY(100, THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY), COROUTINE(0, 2, WORKER_BODY),
                   COROUTINE(0, 3, WORKER_BODY), RESUME(0, 1, 1), RESUME(10, 1, 2),
                   RESUME(30, 1, 3), YIELD(45, 2), YIELD(60, 3), YIELD(65, 1)));
    EXPECT_STATES(coroutine(tally, 1), [LP_ON_CPU] = 15, [LP_RESUMING] = 50, [LP_SUSPENDED] = 35);
    EXPECT_STATES(coroutine(tally, 2), [LP_ON_CPU] = 20, [LP_RESUMING] = 15, [LP_SUSPENDED] = 65);
    EXPECT_STATES(coroutine(tally, 3), [LP_ON_CPU] = 30, [LP_SUSPENDED] = 70);
    tally_free(tally);
}

TEST(coroutine_moves_between_threads) {
    struct tally *tally =
        play(STORY(100, THREAD(0, 1), THREAD(0, 2), COROUTINE(0, 1, WORKER_BODY), RESUME(0, 1, 1),
                   YIELD(10, 1), RESUME(20, 2, 1), CPU(30, 1, ASLEEP), CPU(90, 2, PREEMPTED)));
    EXPECT_STATES(coroutine(tally, 1), [LP_ON_CPU] = 80, [LP_RUNNABLE] = 10, [LP_SUSPENDED] = 10);
    tally_free(tally);
}

TEST(gap_is_unknown_until_each_is_heard_of) {
    struct tally *tally =
        play(STORY(100, THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY), RESUME(0, 1, 1), GAP(10, 1, 1),
                   GAP(50, 1, 0), RESUME(70, 1, 1)));
    EXPECT_STATES(thread(tally, 1), [LP_ON_CPU] = 60, [LP_UNKNOWN] = 40);
    EXPECT_STATES(coroutine(tally, 1), [LP_ON_CPU] = 40, [LP_UNKNOWN] = 60);
    tally_free(tally);
}

TEST(end_without_a_start_is_accepted) {
    struct tally *tally =
        play(STORY(100, THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY), EVENT(5, WAIT_END, .thread = 1),
                   GAP(6, 1, 0), YIELD(10, 1), YIELD(11, 9), END(12, 9, FINISHED), RESUME(13, 9, 1),
                   EVENT(14, THREAD_END, .thread = 9), END(30, 1, FINISHED)));
    EXPECT_STATES(thread(tally, 1), [LP_ON_CPU] = 100);
    EXPECT_STATES(coroutine(tally, 1), [LP_SUSPENDED] = 30);
    ck_assert_uint_eq(coroutine(tally, 1)->resumes, 0);
    ck_assert_uint_eq(tally->model.entities, 2);
    tally_free(tally);
}

TEST(reused_handle_is_a_new_coroutine) {
    struct tally *tally =
        play(STORY(100, COROUTINE(0, 1, WORKER_BODY),
                   EVENT(30, COROUTINE, .coroutine = 1, .stack = RARE_BODY, .extra = 2)));
    ck_assert_uint_eq(coroutine(tally, 1)->lifetime_ns, 30);
    ck_assert_int_eq(coroutine(tally, 1)->fate, LP_FATE_COLLECTED);
    ck_assert_uint_eq(coroutine(tally, 2)->lifetime_ns, 70);
    tally_free(tally);
}

TEST(window_clips_spans_and_counts) {
    struct story story =
        STORY(100, THREAD(0, 1), COROUTINE(0, 1, WORKER_BODY), COROUTINE(0, 2, WORKER_BODY),
              EVENT(1, LOST, .value = 5), END(2, 2, FINISHED), RESUME(10, 1, 1), YIELD(30, 1),
              EVENT(40, LOST, .value = 3), RESUME(55, 1, 1), END(90, 1, FAILED));
    struct tally *tally = story_play(story, (struct lp_window){20, 60});
    EXPECT_STATES(thread(tally, 1), [LP_ON_CPU] = 40);
    EXPECT_STATES(coroutine(tally, 1), [LP_ON_CPU] = 15, [LP_SUSPENDED] = 25);
    ck_assert_uint_eq(coroutine(tally, 1)->resumes, 1);
    ck_assert_uint_eq(coroutine(tally, 1)->longest_slice, 10);
    ck_assert_int_eq(coroutine(tally, 1)->fate, LP_FATE_OUTLIVED);
    ck_assert_uint_eq(tally->coroutines.count, 2); /* the second ended before the window */
    ck_assert_uint_eq(tally->model.run.lost, 3);
    tally_free(tally);
    free(story.items);
}

static void expect_sum(const struct totals *whole, const struct totals *first,
                       const struct totals *second) {
    for (int state = 0; state < LP_STATE_COUNT; state++)
        EXPECT(whole->state_ns[state] == first->state_ns[state] + second->state_ns[state],
               "%s does not add up", lp_states[state].name);
    EXPECT(whole->resumes == first->resumes + second->resumes, "resumes do not add up");
    EXPECT(whole->detail == first->detail + second->detail, "stacks do not add up");
}

/* The tally itself checks that each entity's states add up to its lifetime. */
TEST_EACH(windows_add_up_to_the_whole_for_any_events, 8) {
    struct story story = story_annotated((uint64_t)_i, 5000);
    uint64_t middle = story.items[story.count / 10 * (size_t)(_i + 1)].time;
    struct tally *whole = story_play(story, LP_WHOLE);
    struct tally *first = story_play(story, (struct lp_window){0, middle});
    struct tally *second = story_play(story, (struct lp_window){middle, UINT64_MAX});
    ck_assert_uint_gt(whole->coroutines.count, 100);
    for (size_t i = 0; i < whole->threads.count; i++)
        expect_sum(thread(whole, i), LP_AT(first->threads, i), LP_AT(second->threads, i));
    for (size_t i = 0; i < whole->coroutines.count; i++)
        expect_sum(coroutine(whole, i), LP_AT(first->coroutines, i), LP_AT(second->coroutines, i));
    tally_free(whole);
    tally_free(first);
    tally_free(second);
    free(story.items);
}

/* What a thread's coroutines have done since its last span. */
struct held {
    uint64_t begin, end;
    unsigned states; /* a bit for each */
};

struct holders {
    struct lp_observer observer;
    LP_ARRAY(struct held) threads; /* by handle */
    uint64_t held_ns;
};

static void on_holder(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                      const struct lp_span *span) {
    if (span->state > LP_RUNNABLE || span->begin == span->end) return;
    struct holders *holders = (struct holders *)observer;
    struct held *held = LP_AT(holders->threads, coroutine->thread);
    EXPECT(coroutine->thread && span->begin >= held->end, "two run at %" PRIu64, span->begin);
    *held = (struct held){held->states ? held->begin : span->begin, span->end,
                          held->states | 1u << span->state};
    holders->held_ns += span->end - span->begin;
}

static void on_held(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_span *span) {
    struct held *held = LP_AT(((struct holders *)observer)->threads, thread->handle);
    EXPECT(!held->states || (held->states == 1u << span->state && held->begin >= span->begin &&
                             held->end <= span->end),
           "a coroutine lacks its thread's state at %" PRIu64, held->begin);
    held->states = 0;
}

/* Each coroutine that has a thread is once in its chain, and only the last resumed runs. */
static void expect_chains(const struct lp_model *model) {
    size_t unlisted = 0;
    LP_EACH (each, model->coroutines) unlisted += each->ordinal && each->thread;
    LP_EACH (thread, model->threads)
        for (uint32_t at = thread->top; at; at = model->coroutines.items[at].resumer) {
            const struct lp_coroutine *each = &model->coroutines.items[at];
            EXPECT(unlisted-- && each->ordinal && each->thread == thread->handle &&
                       each->state == (at == thread->top ? LP_ON_CPU : LP_RESUMING),
                   "a chain is broken at %" PRIu64, model->now);
        }
    EXPECT(!unlisted, "a coroutine is in no chain at %" PRIu64, model->now);
}

TEST_EACH(a_thread_runs_one_coroutine_at_a_time, 8) {
    struct story story = story_annotated((uint64_t)_i, 5000);
    struct holders holders = {{.thread_span = on_held, .coroutine_span = on_holder}};
    struct lp_model model;
    lp_model_init(&model, story_window(story, _i));
    story_add_stacks(&model.names);
    lp_model_observe(&model, &holders.observer);
    LP_EACH (event, story) {
        lp_model_apply(&model, event);
        expect_chains(&model);
    }
    lp_model_finish(&model, story.end);
    ck_assert_uint_gt(holders.held_ns, story.end / 20);
    lp_model_free(&model);
    free(holders.threads.items);
    free(story.items);
}

TEST(lua_function_keeps_its_first_name) {
    struct lp_names names;
    lp_names_init(&names);
    struct lp_function function = {.file = lp_names_text(&names, "app.lua"), .defined = 3};
    uint32_t id = lp_names_function(&names, function);
    function.name = lp_names_text(&names, "first");
    ck_assert_uint_eq(lp_names_function(&names, function), id);
    function.name = lp_names_text(&names, "second");
    ck_assert_uint_eq(lp_names_function(&names, function), id);
    ck_assert_str_eq(lp_text_of(&names, lp_function_of(&names, id)->name), "first");
    function.shape = 2;
    ck_assert_uint_ne(lp_names_function(&names, function), id);
    lp_names_free(&names);
}

TEST(stacks_are_shared_and_of_bounded_depth) {
    struct lp_names names;
    uint32_t stack = 0;
    lp_names_init(&names);
    for (int i = 0; i < 2 * LP_MAX_DEPTH; i++) stack = lp_names_stack(&names, stack, 0, 7);
    ck_assert_uint_eq(lp_frame_of(&names, stack)->depth, LP_MAX_DEPTH);
    ck_assert_uint_eq(lp_names_stack(&names, 1, 0, 7), 2);
    ck_assert_uint_gt(lp_names_stack(&names, 1, 0, 8), stack);
    lp_names_free(&names);
}
