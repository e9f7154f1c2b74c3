#include <stdio.h>

#include "src/serve/captions.h"
#include "src/serve/watch.h"
#include "src/wire/stamp.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

#define HOUR (3600 * LP_SECOND)

static char *numbered(const void *context, uint32_t key) {
    return lp_format("%s%u", (const char *)context, key);
}

TEST(a_label_gives_its_place_up_only_after_an_hour) {
    struct lp_label_set set = {0};
    for (uint32_t key = 1; key <= 3 * LP_MOST_LABELS; key++)
        lp_labelled_at(&set, key, 0, numbered, "old ")->count++;
    ck_assert_uint_eq(set.all.count, LP_MOST_LABELS + 1);
    ck_assert_uint_eq(lp_labelled_at(&set, 0, HOUR, numbered, "")->count,
                      (size_t)2 * LP_MOST_LABELS);
    lp_labelled_at(&set, 1, HOUR, numbered, "old ");
    struct lp_labelled *fresh = lp_labelled_at(&set, 999, HOUR + 1, numbered, "new ");
    ck_assert_str_eq(fresh->text, "new 999");
    ck_assert_uint_eq(fresh->count, 0);
    ck_assert_uint_eq(lp_labelled_at(&set, 1, HOUR + 1, numbered, "old ")->count, 1);
    ck_assert_uint_eq(set.all.count, LP_MOST_LABELS + 1);
    lp_label_set_free(&set);
}

TEST(a_caption_has_no_code) {
    char *caption = lp_caption(lp_copy("f [string \"t[\"]secret\"]:3"));
    ck_assert_int_eq(strncmp(caption, "f [string ", 10), 0);
    ck_assert_str_eq(caption + 16, "]:3");
    free(caption);
}

static char *metrics_of(struct lp_watch *watch) {
    static char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    lp_metrics_write(&watch->metrics, out);
    fclose(out);
    return text;
}

static double value_in(const char *metrics, const char *series) {
    const char *at = strstr(metrics, series);
    ck_assert_ptr_nonnull(at);
    return strtod(at + strlen(series), NULL);
}

static void write_profiles(struct lp_watch *watch) {
    FILE *out = fopen("/dev/null", "w");
    for (const struct lp_served *each = lp_served; each->name; each++)
        lp_profiles_write(&watch->profiles, each, NULL, LP_NATIVE_FRAMES, out);
    fclose(out);
}

TEST_EACH(counters_never_fall_whatever_the_events, 20) {
    static const char *const counters[] = {"\nluaprof_resumes_total ", "{state=\"on-cpu\"} ",
                                           "{state=\"off-cpu-io\"} ",
                                           "\nluaprof_loop_lag_seconds_count "};
    struct story story = story_annotated((uint64_t)_i, 3000);
    struct lp_watch *watch = lp_watch_new((struct lp_analysis_options){.stall = 5000});
    double before[LP_COUNT(counters)] = {0};
    story_add_stacks(&watch->model.names);
    lp_profiles_gather(&watch->profiles, LP_SERVE_CPU, HOUR);
    LP_EACH (event, story) {
        lp_model_apply(&watch->model, event);
        if ((event - story.items) % 100) continue;
        watch->next_tidying = (event - story.items) % 1000 ? HOUR : 0;
        lp_watch_look(watch, event->time);
        char *metrics = metrics_of(watch);
        for (size_t i = 0; i < LP_COUNT(counters); i++) {
            ck_assert_double_ge(value_in(metrics, counters[i]), before[i]);
            before[i] = value_in(metrics, counters[i]);
        }
        free(metrics);
    }
    ck_assert_double_gt(before[0], 0);
    write_profiles(watch);
    lp_watch_free(watch);
    free(story.items);
}

TEST(a_process_is_forgotten_one_tidying_after_its_end) {
    struct lp_watch *watch = lp_watch_new((struct lp_analysis_options){0});
    const struct lp_gathering *memory = watch->profiles.gatherings.items[LP_SERVE_MEMORY];
    story_add_stacks(&watch->model.names);
    lp_model_apply(&watch->model, &THREAD(0, 1));
    lp_model_apply(&watch->model, &EVENT(1, WEIGHT, .thread = 1, .stack = IN_WORKER, .value = 800,
                                         .extra = 8 << 8));
    lp_watch_look(watch, HOUR);
    lp_model_apply(&watch->model, &EVENT(HOUR, THREAD_END, .thread = 1));
    lp_watch_look(watch, 2 * HOUR);
    ck_assert_double_eq(memory->rows.items[0].count, 100);
    lp_watch_look(watch, 3 * HOUR);
    ck_assert_uint_eq(memory->rows.count, 0);
    lp_watch_free(watch);
}
