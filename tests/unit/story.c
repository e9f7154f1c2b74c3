#include "tests/unit/story.h"

#include <sys/mman.h>

#include "src/record/writer.h"
#include "tests/unit/unit.h"

#define THREADS 3
#define COROUTINES 8

struct story story_of(const struct lp_event *events, size_t count, uint64_t end) {
    return (struct story){exact_copy(events, count * sizeof *events), count, count, end};
}

static struct lp_event random_event(uint64_t *seed, uint64_t at) {
    static const char *const calls[] = {"read\n/etc/<hosts>", "poll\n", "connect\n[::1]:80"};
    uint32_t thread = 1 + random_below(seed, THREADS), id = 1 + random_below(seed, COROUTINES);
    uint32_t stack = random_below(seed, STORY_STACKS + 1), roll = random_below(seed, 200);
    if (roll < 50) return RESUME(at, thread, id);
    if (roll < 100) return EVENT(at, YIELD, .coroutine = id, .stack = stack);
    if (roll < 150) return EVENT(at, CPU, .thread = thread, .value = random_below(seed, 4));
    if (roll < 165) return WAIT(at, thread, random_below(seed, LP_KIND_COUNT), calls[id % 3]);
    if (roll < 175) return EVENT(at, WAIT_END, .thread = thread);
    if (roll < 180) return EVENT(at, ENTER, .thread = thread, .coroutine = id);
    if (roll < 187) return GAP(at, thread, roll < 182);
    if (roll < 194) return COROUTINE(at, id, WORKER_BODY + id % 2);
    if (roll < 197) return EVENT(at, COROUTINE_END, .coroutine = id, .value = roll - 194);
    if (roll < 199) return THREAD(at, thread);
    return EVENT(at, THREAD_END, .thread = thread);
}

struct story story_random(uint64_t seed, size_t count) {
    struct story story = {0};
    uint64_t entities = COROUTINES;
    for (uint32_t id = 1; id <= THREADS; id++) *LP_APPEND(story) = THREAD(0, id);
    for (uint32_t id = 1; id <= COROUTINES; id++) *LP_APPEND(story) = COROUTINE(0, id, WORKER_BODY);
    while (story.count < count) {
        story.end += random_below(&seed, 4) ? random_below(&seed, 1000) : 0;
        struct lp_event event = random_event(&seed, story.end);
        if (event.extra) event.extra = ++entities; /* handles are used again, and numbers not */
        *LP_APPEND(story) = event;
    }
    story.end += 100;
    return story;
}

/* Begins a zone, or ends one, as the model's present allows. */
static struct lp_event zone_event(const struct lp_model *model, uint64_t *seed, uint32_t thread,
                                  uint32_t id) {
    uint32_t open = id ? model->coroutines.items[id].zone : model->threads.items[thread].zone;
    bool begins = !open || (!model->zones.items[open].outer && random_below(seed, 2));
    return (struct lp_event){model->now,
                             begins ? LP_EVENT_ZONE : LP_EVENT_ZONE_END,
                             thread,
                             id,
                             begins ? (open ? IN_RECEIVE : IN_WORKER) : 0,
                             begins ? 0 : random_below(seed, LP_ZONE_OUTLIVED)};
}

static struct lp_event random_annotation(const struct lp_model *model, uint64_t *seed) {
    uint32_t thread = 1 + random_below(seed, THREADS), id = model->threads.items[thread].top;
    uint32_t stack = random_below(seed, STORY_STACKS + 1), roll = random_below(seed, 16);
    uint64_t at = model->now, value = random_below(seed, 5000);
    if (roll < 8) return zone_event(model, seed, thread, id);
    if (roll < 12) return (struct lp_event){at, LP_EVENT_SAMPLE, thread, id, stack};
    if (roll < 13) return EVENT(at, COROUTINE_NAME, .coroutine = id, .stack = stack % IN_RECEIVE);
    if (roll < 14)
        return (struct lp_event){at, LP_EVENT_GPU_ZONE, thread, 0, RARE_BODY, value, 900};
    if (roll < 15) return EVENT(at, GAME_FRAME, .thread = thread, .value = value);
    return EVENT(at, GAUGE, .stack = WORKER_BODY, .value = lp_gauge_bits((double)value));
}

static void add_memory(struct story *story, uint64_t at) {
    uint32_t thread = 1 + at % THREADS, stack = 1 + at % STORY_STACKS;
    uint64_t change = lp_signed_bits((int64_t)(at % 1000) - 300);
    *LP_APPEND(*story) = EVENT(at, WEIGHT, .thread = thread, .stack = stack, .value = 700);
    *LP_APPEND(*story) =
        EVENT(at, STEPS, .thread = thread, .stack = stack, .value = 20, .extra = 9);
    *LP_APPEND(*story) = EVENT(at, LIVE, .stack = stack, .value = change, .extra = STORY_PID);
}

struct story story_annotated(uint64_t seed, size_t count) {
    struct story plain = story_random(seed, count), story = {.end = plain.end};
    struct lp_model model;
    lp_model_init(&model, LP_WHOLE);
    story_add_stacks(&model.names);
    LP_EACH (event, plain) {
        *LP_APPEND(story) = *event;
        lp_model_apply(&model, event);
        if (story.count < THREADS + COROUTINES || random_below(&seed, 2)) continue;
        struct lp_event mark = random_annotation(&model, &seed);
        *LP_APPEND(story) = mark;
        lp_model_apply(&model, &mark);
        if (mark.kind == LP_EVENT_GAUGE) add_memory(&story, mark.time);
    }
    lp_model_free(&model);
    free(plain.items);
    return story;
}

static uint32_t add_function(struct lp_names *names, const char *name, int32_t defined) {
    struct lp_function function = {.name = lp_names_text(names, name), .defined = defined};
    function.file = lp_names_text(names, "app.lua");
    return lp_names_function(names, function);
}

void story_add_stacks(struct lp_names *names) {
    uint32_t worker = add_function(names, "worker", 10);
    lp_names_stack(names, 0, worker, 0);
    lp_names_stack(names, 0, add_function(names, "rare", 30), 0);
    lp_names_stack(names, 0, worker, 12);
    uint32_t last = lp_names_stack(names, IN_WORKER, add_function(names, "receive", 20), 23);
    ck_assert_uint_eq(last, IN_RECEIVE);
}

uint32_t story_add_late_stacks(struct lp_names *names) {
    for (int32_t line = 1; line < 50000; line++) lp_names_stack(names, 0, 0, line);
    uint32_t offset = (uint32_t)names->stacks.count - 1;
    for (uint32_t id = 1; id <= STORY_STACKS; id++) {
        struct lp_frame copy = *lp_frame_of(names, id);
        if (copy.caller) copy.caller += offset;
        *LP_APPEND(names->stacks) = copy;
    }
    return offset;
}

struct tally *story_play(struct story story, struct lp_window window) {
    struct tally *tally = tally_new(window);
    story_add_stacks(&tally->model.names);
    LP_EACH (event, story) lp_model_apply(&tally->model, event);
    lp_model_finish(&tally->model, story.end);
    return tally;
}

struct lp_recording story_record(struct story story, size_t cut_every) {
    int fd = memfd_create("recording", 0);
    ck_assert_int_ge(fd, 0);
    struct lp_recorder *recorder = lp_recorder_new(fd);
    story_add_stacks(&lp_recorder_model(recorder)->names);
    lp_recorder_put(recorder, &EVENT(0, BEGIN, .value = STORY_WALL_START, .text = "host"));
    lp_recorder_put(recorder, &EVENT(0, ARGUMENT, .value = 0, .text = "lua"));
    lp_recorder_put(recorder, &EVENT(0, ARGUMENT, .value = 1, .text = "app.lua"));
    for (size_t i = 0; i < story.count; i++) {
        lp_recorder_put(recorder, &story.items[i]);
        if (cut_every && (i + 1) % cut_every == 0) lp_recorder_cut(recorder);
    }
    ck_assert_int_eq(lp_recorder_close(recorder, &EVENT(story.end, END, .value = 1)), 0);
    return (struct lp_recording){.fd = fd};
}
