/* A resume and its yield give the same results in one step as in two. */
#include <unistd.h>

#include "src/export/statemap.h"
#include "src/report/report.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

#define STALL UINT64_C(4000)
#define COROUTINES 200 /* so that some handles take two bytes */

static void add_wait(struct story *story, uint32_t thread, uint64_t *seed) {
    bool is_epoll = thread == 2;
    *LP_APPEND(*story) =
        WAIT(story->end, thread, is_epoll ? LP_KIND_EPOLL : LP_KIND_SLEEP, "wait\n");
    *LP_APPEND(*story) = CPU(story->end, thread, ASLEEP);
    story->end += random_below(seed, 2 * STALL);
    *LP_APPEND(*story) = CPU(story->end, thread, RUNNING);
    *LP_APPEND(*story) = EVENT(story->end, WAIT_END, .thread = thread);
}

/* With `is_parted`, an event that changes nothing comes before each yield. */
static void add_slice(struct story *story, uint32_t thread, uint32_t id, uint64_t *seed,
                      bool is_parted) {
    uint32_t roll = random_below(seed, 100), stack = IN_WORKER + (id % 7 == 0);
    *LP_APPEND(*story) = RESUME(story->end, thread, id);
    story->end += random_below(seed, roll < 90 ? 300 : roll < 99 ? 2 * STALL : 1 << 22);
    if (is_parted) *LP_APPEND(*story) = EVENT(story->end, HELD, .coroutine = 0);
    *LP_APPEND(*story) = EVENT(story->end, YIELD, .coroutine = id, .stack = roll % 9 ? stack : 0);
}

/* Within another coroutine's slice, a zone of its own or a wait. */
static void add_covered_slice(struct story *story, uint32_t thread, uint32_t id, uint64_t *seed,
                              bool is_parted) {
    uint32_t kind = random_below(seed, 3), outer = id % 4 + 1;
    struct lp_event opening[] = {
        RESUME(story->end, thread, outer),
        EVENT(story->end, ZONE, .thread = thread, .coroutine = id, .stack = IN_WORKER),
        WAIT(story->end, thread, LP_KIND_EPOLL, "wait\n")};
    *LP_APPEND(*story) = opening[kind];
    add_slice(story, thread, id, seed, is_parted);
    struct lp_event closing[] = {YIELD(story->end, outer),
                                 EVENT(story->end, ZONE_END, .thread = thread, .coroutine = id),
                                 CPU(story->end, thread, ASLEEP)};
    *LP_APPEND(*story) = closing[kind];
    story->end += 50;
    *LP_APPEND(*story) = CPU(story->end, thread, RUNNING);
}

static struct story story_of_slices(uint64_t seed, bool is_parted) {
    struct story story = {0};
    bool is_long = seed < 4; /* in a short one, a single slice decides whether there is a finding */
    uint32_t id = 1, waits = seed % 4 / 2 * 4, count = is_long ? COROUTINES : 4;
    uint32_t samples = seed % 3 ? 10 : 50, steps = is_long ? 5000 : 30;
    for (uint32_t thread = 1; thread <= 2; thread++) *LP_APPEND(story) = THREAD(0, thread);
    for (uint32_t each = 1; each <= count; each++)
        *LP_APPEND(story) = COROUTINE(0, each, WORKER_BODY + each % 2);
    for (uint32_t step = 0; step < steps; step++) {
        uint32_t roll = random_below(&seed, 100), thread = 1 + (step + 7 * id) / 25 % 2;
        uint64_t at = story.end += random_below(&seed, roll % 8 ? 200 : 2 * STALL);
        if (random_below(&seed, 3)) id = 1 + random_below(&seed, step % 2 ? count : 4);
        if (roll < waits)
            add_wait(&story, thread, &seed);
        else if (roll < samples)
            *LP_APPEND(story) =
                EVENT(at, SAMPLE, .thread = thread, .coroutine = roll % 2 * id, .stack = IN_WORKER);
        else if (roll < samples + 4)
            *LP_APPEND(story) = EVENT(at, HELD, .coroutine = id);
        else if (roll < samples + 7)
            *LP_APPEND(story) = EVENT(at, COROUTINE, .coroutine = id, .stack = WORKER_BODY,
                                      .value = STORY_PID, .extra = COROUTINES + 1 + step);
        else if (roll < samples + 12)
            *LP_APPEND(story) = EVENT(at, CPU, .thread = thread, .value = roll == samples + 7);
        else if (roll < samples + 16)
            add_covered_slice(&story, thread, id, &seed, is_parted);
        else
            add_slice(&story, thread, id, &seed, is_parted);
    }
    story.end += 100;
    return story;
}

static size_t findings, whole_slices;

static void count_slice(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                        const struct lp_whole_slice *slice) {
    (void)observer, (void)coroutine, (void)slice;
    whole_slices++;
}

/* The report and the statemap. */
static char *results_of(int seed, bool is_parted) {
    struct story story = story_of_slices((uint64_t)seed, is_parted);
    struct lp_window window = story_window(story, seed);
    struct lp_recording recording = story_record(story, 0);
    struct lp_report report;
    struct lp_plan plan;
    struct lp_limits limits = LP_DEFAULT_LIMITS;
    struct lp_observer counter = {.whole_slice = count_slice};
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    limits.data = 1500;
    lp_report_init(&report, window, (struct lp_analysis_options){.stall = STALL});
    lp_plan_init(&plan, &report.model, limits);
    lp_model_observe(&report.model, &counter);
    ck_assert_pstr_eq(lp_replay(&recording, &report.model), NULL);
    lp_report_conclude(&report);
    findings += report.findings.list.count;
    LP_EACH (event, story)
        report.model.events -= event->kind == LP_EVENT_HELD && !event->coroutine &&
                               event->time >= window.begin && event->time < window.end;
    lp_report_write_json(&report, out);
    ck_assert_pstr_eq(lp_write_statemap(&recording, window, &report.model, &plan, out), NULL);
    fclose(out);
    close(recording.fd);
    lp_plan_free(&plan);
    lp_report_free(&report);
    free(story.items);
    return text;
}

TEST(whole_slices_change_no_result) {
    for (int seed = 0; seed < 1500; seed++) {
        char *whole = results_of(seed, false), *parted = results_of(seed, true);
        size_t same = 0;
        while (whole[same] && whole[same] == parted[same]) same++;
        size_t from = same - LP_MIN(same, 60);
        ck_assert_msg(whole[same] == parted[same], "seed %d: %.100s\nis not\n%.100s", seed,
                      whole + from, parted + from);
        free(whole);
        free(parted);
    }
    ck_assert_uint_gt(findings, 100);
    ck_assert_uint_gt(whole_slices, 5000);
}
