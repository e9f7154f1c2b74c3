#include "cli/live/history.h"

#include "src/record/reader.h"
#include "src/wire/stamp.h"

#define FROZEN_AFTER LP_SECOND
#define MISSED_FRAMES 10       /* in whose time none came, for a game to be frozen */
#define AT_THE_END (2 * LP_MS) /* a stall that ends this close to the present goes on */

struct lp_history {
    struct lp_observer observer;
    struct lp_report report;
    struct lp_recording recording;
    struct lp_reader *reader;
    uint64_t last_frame_end; /* of those that the program marked; 0 once their thread has ended */
    uint64_t frame_thread;   /* the ordinal of that thread */
    bool is_behind;
};

static void on_game_frame(struct lp_observer *observer, const struct lp_thread *thread,
                          uint64_t length) {
    struct lp_history *history = (struct lp_history *)observer;
    (void)length;
    history->last_frame_end = observer->model->now;
    history->frame_thread = thread->ordinal;
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_history *history = (struct lp_history *)observer;
    if (thread->ordinal == history->frame_thread && !thread->is_cut_off)
        history->last_frame_end = 0;
}

struct lp_history *lp_history_new(int fd, struct lp_analysis_options options) {
    struct lp_history *history = lp_alloc(sizeof *history);
    history->observer =
        (struct lp_observer){.game_frame = on_game_frame, .thread_end = on_thread_end};
    history->recording.fd = fd;
    lp_report_init(&history->report, LP_WHOLE, options);
    lp_model_observe(&history->report.model, &history->observer);
    history->reader = lp_reader_new(&history->recording, &history->report.model);
    return history;
}

bool lp_history_advance(struct lp_history *history, uint64_t size, uint64_t patience) {
    uint64_t deadline = lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) + patience;
    history->recording.size = size;
    do {
        history->is_behind = lp_reader_step(history->reader);
    } while (history->is_behind && lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) < deadline);
    return !history->is_behind;
}

struct lp_report *lp_history_conclude(struct lp_history *history) {
    lp_model_finish(&history->report.model, history->recording.length);
    lp_report_conclude(&history->report);
    return &history->report;
}

static uint64_t stalled_for(const struct lp_history *history) {
    uint64_t now = history->recording.length, since = now;
    LP_EACH (stall, history->report.stalls.cases)
        if (stall->end + AT_THE_END >= now) since = LP_MIN(since, stall->begin);
    return now - since;
}

/* A game that has been stopped is in no stall, and is frozen all the same. */
static uint64_t frameless_for(const struct lp_history *history) {
    uint64_t length = history->recording.length - history->last_frame_end;
    uint64_t usual = lp_percentile(&history->report.annotations.frames, 50);
    return history->last_frame_end && length > MISSED_FRAMES * usual ? length : 0;
}

void lp_history_describe(const struct lp_history *history, cJSON *facts) {
    uint64_t stalled = stalled_for(history), frameless = frameless_for(history);
    lp_json_integer(facts, "judgedUntil", history->recording.length);
    if (history->is_behind) return;
    if (stalled >= FROZEN_AFTER) lp_json_integer(facts, "stalledFor", stalled);
    if (frameless >= FROZEN_AFTER) lp_json_integer(facts, "framelessFor", frameless);
}

void lp_history_free(struct lp_history *history) {
    if (!history) return;
    lp_reader_free(history->reader);
    lp_model_finish(&history->report.model, history->recording.length);
    lp_report_free(&history->report);
    free(history);
}
