#include "cli/results/flight.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/message.h"
#include "cli/io/spare.h"
#include "cli/results/saves.h"
#include "src/base/text.h"
#include "src/record/backlog.h"
#include "src/record/excerpt.h"
#include "src/record/format.h"
#include "src/report/incidents.h"
#include "src/report/requests.h"
#include "src/wire/stamp.h"

#define LOOK_INTERVAL (50 * LP_MS)
#define COPY_INTERVAL (5 * LP_MS) /* at most, between two steps of a copy */
/* --keep-last drops whole segments, so with ten of them it keeps at most a tenth too much. */
#define SEGMENTS_KEPT 10
#define SHORTEST_SEGMENT (50 * LP_MS)
#define LONGEST_SEGMENT (10 * LP_SECOND)
#define NAME_BUDGET (32u << 20)

/* A segment opens with a snapshot of every live coroutine, so many coroutines call for longer
 * segments. Each coroutine adds EASY_PER_COROUTINE nanoseconds, up to a quarter of --keep-last, and
 * never fewer than LEAST_PER_COROUTINE. */
#define EASY_PER_COROUTINE 50000
#define LEAST_PER_COROUTINE 2000

struct lp_flight {
    struct lp_observer observer;
    const struct lp_options *options;
    const char *name; /* NULL if the recording is a temporary file */
    struct lp_output *recording;
    struct lp_recorder *recorder; /* NULL once it is closed */
    struct lp_lens lens;
    /* Needed even without --save-on-stall: it learns which waits are an event loop's idle ones,
     * and each segment's snapshot passes that on. */
    struct lp_stalls stalls;
    struct lp_incidents incidents;
    struct lp_requests requests; /* with --save-on-slow */
    struct lp_request_listener listener;
    uint64_t now, next_look;
    struct lp_backlog backlog; /* a part for each segment that may still be wanted */
    uint64_t file_begin, next_trim;
    unsigned saves;     /* the N of the latest NAME-stall-N.luaprof */
    uint64_t unwritten; /* stalls whose file could not be written */
    bool has_complained_of_trim, has_warned_of_names;
    /* The copy that is under way, if `output` is open: */
    struct lp_output output;
    struct lp_excerpt excerpt;
    bool is_trim;
    size_t incident;
    unsigned number;
};

static const struct lp_backlog_part *oldest_segment(const struct lp_flight *flight) {
    return flight->backlog.parts.items;
}

static void add_segment(struct lp_flight *flight, uint64_t offset) {
    *LP_APPEND(flight->backlog.parts) =
        (struct lp_backlog_part){flight->now, offset, .opens_segment = true};
}

static uint64_t segment_length(const struct lp_flight *flight) {
    uint64_t kept = flight->options->keep_last ? flight->options->keep_last : UINT64_MAX;
    bool is_excerpted = flight->incidents.most || flight->options->live;
    uint64_t longest = is_excerpted ? LP_INCIDENT_MARGIN : LONGEST_SEGMENT;
    uint64_t usual = LP_MAX(LP_MIN(kept / SEGMENTS_KEPT, longest), SHORTEST_SEGMENT);
    uint64_t live = flight->observer.model->live_coroutines;
    uint64_t crowded = LP_MIN(live * EASY_PER_COROUTINE, kept / 4);
    return LP_MAX(usual, LP_MAX(crowded, live * LEAST_PER_COROUTINE));
}

static void cut_if_due(struct lp_flight *flight) {
    if (flight->now < lp_backlog_at(&flight->backlog, UINT64_MAX)->begin + segment_length(flight))
        return;
    if (!flight->incidents.most) lp_stalls_look(&flight->stalls, flight->now);
    if (flight->options->keep_last) lp_model_forget_runtimes(lp_recorder_model(flight->recorder));
    lp_recorder_flush(flight->recorder, flight->now);
    off_t offset = lseek(flight->recording->fd, 0, SEEK_CUR);
    lp_recorder_cut(flight->recorder);
    if (offset > 0) add_segment(flight, (uint64_t)offset);
}

/* Forgets what is older than --keep-last, unless a stall that is yet to be saved needs it. Without
 * that option, it keeps as much as the longest stall that is followed. */
static void forget_segments(struct lp_flight *flight) {
    uint64_t kept =
        flight->options->keep_last ? flight->options->keep_last : flight->incidents.longest;
    uint64_t from = flight->now - LP_MIN(flight->now, kept);
    if (flight->recorder) from = LP_MIN(from, lp_incidents_need(&flight->incidents, flight->now));
    lp_backlog_keep_from(&flight->backlog, lp_backlog_at(&flight->backlog, from));
    flight->incidents.kept_from = oldest_segment(flight)->begin;
}

static const char *start_copy(struct lp_flight *flight, const char *path,
                              const struct lp_backlog_part *first, bool is_trim) {
    const char *problem = flight->name ? lp_output_open(&flight->output, path) : NULL;
    if (!flight->name && (flight->output.fd = lp_output_scratch()) < 0) problem = strerror(errno);
    if (problem) return problem;
    flight->excerpt = lp_excerpt_start(flight->recording->fd, first->offset, flight->output.fd);
    flight->is_trim = is_trim;
    return NULL;
}

static void give_up_trim(struct lp_flight *flight, const char *problem) {
    if (!flight->has_complained_of_trim)
        lp_complain("cannot drop the old part of %s: %s; it grows until that works",
                    flight->recording->path, problem);
    flight->has_complained_of_trim = true;
}

/* To trim is to copy the segments that are still wanted, and rename the copy over the recording.
 * That waits until the recording has its final name, which may still be an earlier run's file. */
static void start_trim(struct lp_flight *flight) {
    if (!flight->options->keep_last || flight->recording->temporary ||
        oldest_segment(flight)->begin == flight->file_begin)
        return;
    flight->next_trim = flight->now + flight->options->keep_last;
    const char *problem = start_copy(flight, flight->recording->path, oldest_segment(flight), true);
    if (problem) give_up_trim(flight, problem);
}

/* The copy takes the place of the file, under its name and under its descriptor. */
static void end_trim(struct lp_flight *flight, int error) {
    if (!error && dup3(flight->output.fd, flight->recording->fd, O_CLOEXEC) < 0) error = errno;
    if (error) {
        give_up_trim(flight, strerror(error));
        return;
    }
    flight->file_begin = oldest_segment(flight)->begin;
    LP_EACH (segment, flight->backlog.parts)
        segment->offset = lp_excerpt_offset(&flight->excerpt, segment->offset);
}

/* Waits until half the file is unwanted, so that each byte is copied about once. */
static bool is_worth_trimming(const struct lp_flight *flight) {
    uint64_t begin = oldest_segment(flight)->begin;
    return flight->now >= flight->next_trim && begin - flight->file_begin >= flight->now - begin;
}

static char *path_of(const struct lp_flight *flight, const struct lp_incident *incident,
                     unsigned number) {
    return lp_save_path(flight->name, incident->is_of_request, number);
}

static char *describe(const struct lp_flight *flight, const struct lp_incident *incident) {
    char *path = path_of(flight, incident, incident->number);
    char *others = incident->stalls > 1
                       ? lp_format(", the worst of %s", lp_show_count(incident->stalls).text)
                       : lp_copy("");
    char *text = lp_format("%s: %s%s %s%s", path, lp_show_time(incident->worst.length).text,
                           incident->worst.goes_on ? " so far" : "", incident->worst.label, others);
    free(others);
    free(path);
    return text;
}

static void give_up_save(struct lp_flight *flight, const struct lp_incident *incident,
                         const char *path, const char *problem) {
    lp_complain("cannot write %s: %s", path, problem);
    if (incident->is_closed && !incident->number) flight->unwritten += LP_MAX(incident->stalls, 1);
}

/* A number is passed over if something other than a recording has its name. A service is often
 * restarted just after its worst stall, so a run that chooses among saves spares the last run's. */
static unsigned next_number(const struct lp_flight *flight, const struct lp_incident *incident) {
    bool inherits = !flight->saves && flight->incidents.keeping != LP_KEEP_FIRST;
    unsigned last =
        inherits ? lp_saves_inherit(flight->name, flight->incidents.most) : flight->saves;
    for (unsigned number = last + 1;; number++) {
        char *path = path_of(flight, incident, number);
        bool is_free = !lp_foreign(path, LP_A_RECORDING);
        free(path);
        if (is_free) return number;
    }
}

static void start_save(struct lp_flight *flight, const struct lp_incident *incident) {
    flight->number = incident->number ? incident->number : next_number(flight, incident);
    char *path = path_of(flight, incident, flight->number);
    if (flight->recorder) lp_recorder_flush(flight->recorder, 0);
    const char *problem = start_copy(
        flight, path, lp_backlog_at(&flight->backlog, lp_incident_from(incident)), false);
    flight->incident = (size_t)(incident - flight->incidents.list.items);
    if (problem)
        give_up_save(flight, incident, path, problem);
    else if (flight->recorder && !flight->excerpt.error)
        flight->excerpt.error = lp_recorder_end_copy(flight->recorder, flight->output.fd);
    free(path);
}

/* Only once the new file is whole. Another file that has taken the name is left alone. */
static void remove_surplus(struct lp_flight *flight) {
    for (struct lp_incident *incident; (incident = lp_incidents_surplus(&flight->incidents));) {
        char *path = path_of(flight, incident, incident->number);
        lp_save_remove(path);
        free(path);
        lp_incidents_displace(&flight->incidents, incident);
    }
}

static void end_save(struct lp_flight *flight, int error) {
    struct lp_incident *incident = &flight->incidents.list.items[flight->incident];
    if (error) give_up_save(flight, incident, flight->output.path, strerror(error));
    if (error || incident->number) return;
    incident->number = flight->saves = flight->number;
    if (!flight->options->quiet && flight->recorder) { /* else the summary is about to say it */
        char *text = describe(flight, incident);
        lp_complain("saved %s", text);
        free(text);
    }
    remove_surplus(flight);
}

static bool is_copying(const struct lp_flight *flight) {
    return flight->output.fd >= 0;
}

/* Whether another file, such as a later run's, now has the recording's path. A trim must not
 * replace that file, so its copy then stays unnamed. */
static bool has_lost_name(const struct lp_flight *flight) {
    return !lp_output_has_name(flight->recording) && access(flight->recording->path, F_OK) == 0;
}

static void go_on_copying(struct lp_flight *flight) {
    if (flight->is_trim) lp_excerpt_extend(&flight->excerpt);
    if (!lp_excerpt_step(&flight->excerpt)) return;
    int error = flight->excerpt.error;
    if (!error && flight->name && !(flight->is_trim && has_lost_name(flight)))
        error = lp_output_commit(&flight->output, NULL);
    (flight->is_trim ? end_trim : end_save)(flight, error);
    lp_output_close(&flight->output);
}

static void warn_of_names(struct lp_flight *flight) {
    if (flight->has_warned_of_names || !flight->lens.names->has_refused) return;
    flight->has_warned_of_names = true;
    lp_recorder_put(flight->recorder,
                    &(struct lp_event){flight->now, LP_EVENT_WARNING,
                                       .text = "The program loaded more different code than "
                                               "--keep-last has room to name, so later code is "
                                               "shown as \"?\" or as its caller. Record anew to "
                                               "see it."});
}

static void step(struct lp_flight *flight) {
    flight->now = lp_recorder_time(flight->recorder);
    if (is_copying(flight)) go_on_copying(flight);
    if (flight->now < flight->next_look) return;
    flight->next_look = flight->now + LOOK_INTERVAL;
    if (flight->incidents.most) lp_stalls_look(&flight->stalls, flight->now);
    if (flight->options->save_on_slow) lp_requests_look(&flight->requests);
    warn_of_names(flight);
    cut_if_due(flight);
    if (is_copying(flight)) return;
    const struct lp_incident *incident = lp_incidents_due(&flight->incidents, flight->now);
    if (incident) {
        start_save(flight, incident);
        return;
    }
    forget_segments(flight);
    if (is_worth_trimming(flight)) start_trim(flight);
}

void lp_flight_step(struct lp_flight *flight, struct lp_round *round) {
    step(flight);
    lp_round_wake_by(round, round->now + (is_copying(flight) ? COPY_INTERVAL : LOOK_INTERVAL));
}

static void finish_copy(struct lp_flight *flight) {
    while (is_copying(flight)) go_on_copying(flight);
}

void lp_flight_finish(struct lp_flight *flight) {
    flight->recorder = NULL;
    finish_copy(flight);
    for (struct lp_incident *each; (each = lp_incidents_due(&flight->incidents, UINT64_MAX));) {
        start_save(flight, each);
        finish_copy(flight);
    }
    forget_segments(flight);
    flight->has_complained_of_trim = false;
    start_trim(flight);
    finish_copy(flight);
    futimens(flight->recording->fd, NULL); /* commands open the newest recording by default */
}

/* Keeps `now` up to date while the collector finishes: it ends the remaining threads after the
 * last lp_flight_step. */
static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct lp_flight *flight = (struct lp_flight *)observer;
    (void)thread;
    flight->now = LP_MAX(flight->now, observer->model->now);
}

static void on_slow(struct lp_request_listener *listener, const struct lp_request *request,
                    uint32_t task) {
    struct lp_flight *flight = (void *)((char *)listener - offsetof(struct lp_flight, listener));
    uint64_t length = request->end - request->begin;
    struct lp_finding slow = {
        LP_FOUND_SLOW,
        .tally = {1, length, length},
        .begin = request->begin,
        .end = request->end,
        .parts = lp_spending_parts(&request->spending, &flight->lens, &flight->requests.sites),
        .task = task};
    lp_incidents_add_request(&flight->incidents, &slow);
    lp_finding_free(&slow);
}

static void listen_for_requests(struct lp_flight *flight, struct lp_model *model) {
    lp_requests_init(&flight->requests, model, &flight->lens,
                     lp_stall_threshold(flight->options->analysis));
    flight->listener = (struct lp_request_listener){flight->options->save_on_slow, on_slow};
    flight->requests.listener = &flight->listener;
}

struct lp_flight *lp_flight_new(const struct lp_options *options, const char *name,
                                struct lp_output *recording, struct lp_recorder *recorder) {
    struct lp_flight *flight = lp_alloc(sizeof *flight);
    struct lp_model *model = lp_recorder_model(recorder);
    uint64_t threshold = options->save_on_stall;
    *flight = (struct lp_flight){{.thread_end = on_thread_end},
                                 options,
                                 name,
                                 recording,
                                 recorder,
                                 {&model->names, options->analysis.libraries},
                                 .output.fd = -1};
    add_segment(flight, sizeof(struct lp_file_header));
    lp_model_observe(model, &flight->observer);
    lp_incidents_init(&flight->incidents, &flight->lens, LP_MAX(threshold, options->save_on_slow),
                      threshold || options->save_on_slow ? options->max_saves : 0);
    flight->incidents.keeping = options->keep_saves;
    if (options->save_on_slow) listen_for_requests(flight, model);
    lp_stalls_listen(&flight->stalls, model, &flight->lens, &flight->incidents.listener,
                     threshold ? threshold : UINT64_MAX);
    if (threshold)
        lp_recorder_put(recorder, &(struct lp_event){0, LP_EVENT_STALL_LIMIT, .value = threshold});
    if (options->keep_last) model->names.budget = NAME_BUDGET;
    return flight;
}

LP_PRINTF(4, 5)
static void print_line(FILE *out, struct lp_screen screen, int indent, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = lp_vformat(format, arguments), *clean = lp_clean(text, LP_FOR_TERMINAL);
    va_end(arguments);
    fprintf(out, "%*s", indent, "");
    lp_print_wrapped(out, screen, indent, clean);
    free(clean);
    free(text);
}

/* "stalls over 100 ms", for the caller to free. Without `has_times`, only "stalls". */
static char *what_is_saved(const struct lp_options *options, bool is_plural, bool has_times) {
    const uint64_t times[] = {options->save_on_stall, options->save_on_slow};
    char *text = NULL;
    for (size_t i = 0; i < LP_COUNT(times); i++) {
        if (!times[i]) continue;
        text = lp_add_text(text, "%s%s%s", text ? " or " : "", i ? "request" : "stall",
                           is_plural ? "s" : "");
        if (has_times) text = lp_add_text(text, " over %s", lp_show_time(times[i]).text);
    }
    return text;
}

static void print_unsaved(const struct lp_flight *flight, FILE *out, struct lp_screen screen,
                          uint64_t count, const char *reason) {
    if (!count) return;
    char *what = what_is_saved(flight->options, count > 1, false);
    print_line(out, screen, 0, "%s %s %s not saved: %s.", lp_show_count(count).text, what,
               count == 1 ? "was" : "were", reason);
    free(what);
}

void lp_flight_print(const struct lp_flight *flight, struct lp_screen screen, FILE *out) {
    const struct lp_incidents *incidents = &flight->incidents;
    if (flight->file_begin)
        print_line(out, screen, 0, "The first %s were dropped, as --keep-last asks.",
                   lp_show_time(flight->file_begin).text);
    if (!incidents->most) return;
    char *what = what_is_saved(flight->options, flight->saves, true);
    if (flight->saves)
        print_line(out, screen, 0, "Saved the time around %s:", what);
    else if (!incidents->beyond_most && !incidents->too_late && !flight->unwritten)
        print_line(out, screen, 0, "There was no %s to save.", what);
    free(what);
    LP_EACH (incident, incidents->list) {
        if (!incident->number) continue;
        char *text = describe(flight, incident);
        print_line(out, screen, 2, "%s", text);
        free(text);
    }
    print_unsaved(flight, out, screen, incidents->beyond_most,
                  incidents->keeping == LP_KEEP_FIRST ? "the limit of --max-saves was reached"
                  : incidents->keeping == LP_KEEP_WORST
                      ? "--max-saves left room only for worse ones"
                      : "--max-saves left room only for later ones");
    print_unsaved(flight, out, screen, incidents->too_late, "recognised only after being dropped");
    print_unsaved(flight, out, screen, flight->unwritten, "writing failed");
}

void lp_flight_free(struct lp_flight *flight) {
    lp_output_close(&flight->output);
    lp_stalls_free(&flight->stalls);
    lp_requests_free(&flight->requests);
    lp_incidents_free(&flight->incidents);
    free(flight->lens.verdicts.items);
    free(flight->backlog.parts.items);
    free(flight);
}
