#include "src/export/trace.h"

#include <inttypes.h>

#include "src/export/trace_annotations.h"
#include "src/export/trace_counters.h"
#include "src/export/trace_loops.h"
#include "src/export/trace_pauses.h"
#include "src/report/row_labels.h"
#include "src/report/zones.h"
#include "src/source/messages.h"
#include "src/wire/mix.h"

#define STACK_FRAMES 32
#define FEWEST_STATES 1000 /* below this, what cannot be reduced outweighs them */

/* A thread or a coroutine. Where its spans are merged, each state's time goes into one slice. */
struct trace_row {
    uint64_t ordinal;
    bool is_left_out;
    uint64_t run, long_span; /* as in struct lp_row */
    const struct lp_whole *wholes;
    struct merged {
        uint64_t begin, count, state_ns[LP_STATE_COUNT];
    } * merged; /* NULL for an exact row */
};

struct thread {
    uint64_t ordinal;
    struct lp_trace_track track;
};

struct trace_writer {
    struct lp_observer observer;
    const struct lp_names *names; /* of the first replay, which knows the names learnt late */
    FILE *out;
    struct lp_trace_detail *detail;
    LP_ARRAY(struct trace_row) thread_rows, coroutine_rows; /* by handle */
    LP_ARRAY(struct thread) threads;                        /* by handle */
    LP_ARRAY(char *) details;                               /* the arguments of slices, as JSON */
    struct lp_map detail_index, used_tids;
    struct lp_lens lens;
    struct lp_row_labels labels;
    bool shows_secrets;
    uint64_t failed; /* the ordinal of the last coroutine whose error was told */
    char *error;     /* that error, in words */
};

static char *describe(const struct lp_names *names, const struct lp_span *span, uint32_t label) {
    cJSON *object = lp_must(cJSON_CreateObject());
    char *stack = lp_stack_label(names, NULL, span->stack, STACK_FRAMES);
    if (span->wait && span->wait->call[0]) lp_trace_text(object, "call", span->wait->call);
    if (span->wait && span->wait->target[0]) lp_trace_text(object, "target", span->wait->target);
    if (span->stack) lp_trace_text(object, "stack", stack);
    if (label) lp_trace_text(object, "name", lp_zone_name(names, label));
    char *text = lp_must(cJSON_PrintUnformatted(object));
    cJSON_Delete(object);
    free(stack);
    return text;
}

static const char *details_of(struct trace_writer *writer, const struct lp_span *span,
                              uint32_t label) {
    if (!span->stack && !span->wait && !label) return "{}";
    uint64_t key = lp_pair(label, span->stack);
    if (span->wait)
        key = lp_hash_text(lp_hash_text(lp_mix(key, 0), span->wait->call), span->wait->target);
    uint32_t number = lp_map_get(&writer->detail_index, key);
    if (!number) {
        *LP_APPEND(writer->details) = describe(writer->names, span, label);
        lp_map_put(&writer->detail_index, key, number = (uint32_t)writer->details.count);
    }
    return writer->details.items[number - 1];
}

static void write_slice(FILE *out, struct lp_trace_track track, const struct lp_span *span,
                        const char *details) {
    char name[32];
    snprintf(name, sizeof name, "\"%s\"", lp_states[span->state].name);
    lp_trace_edge(out, track, (struct lp_trace_edge){'B', span->begin, name, details});
    lp_trace_edge(out, track, (struct lp_trace_edge){'E', span->end, name, details});
}

static struct trace_row *row_at(const struct trace_writer *writer, struct trace_row *row,
                                uint64_t ordinal) {
    const struct lp_plan *plan = writer->detail->plan;
    if (row->ordinal == ordinal) return row;
    uint32_t number = plan ? lp_map_get(&plan->row_index, ordinal) : 0;
    *row = (struct trace_row){ordinal, plan && !number};
    if (!number || plan->rows.items[number - 1].run == 1) return row;
    row->run = plan->rows.items[number - 1].run;
    row->long_span = plan->rows.items[number - 1].long_span;
    row->wholes = plan->rows.items[number - 1].wholes;
    row->merged = lp_alloc(sizeof *row->merged);
    return row;
}

static struct trace_row *thread_row(struct trace_writer *writer, const struct lp_thread *thread) {
    return row_at(writer, LP_AT(writer->thread_rows, thread->handle), thread->ordinal);
}

static struct trace_row *coroutine_row(struct trace_writer *writer,
                                       const struct lp_coroutine *coroutine) {
    return row_at(writer, LP_AT(writer->coroutine_rows, coroutine->handle), coroutine->ordinal);
}

static void flush_merged(FILE *out, struct lp_trace_track track, struct merged *merged) {
    if (!merged || !merged->count) return;
    for (enum lp_state state = 0; state < LP_STATE_COUNT; state++) {
        struct lp_span span = {merged->begin, merged->begin + merged->state_ns[state], state};
        if (span.end > span.begin) write_slice(out, track, &span, "{\"merged\":true}");
        merged->begin = span.end;
    }
    *merged = (struct merged){0};
}

/* `label` is a coroutine's given name, or 0. */
static void add_span(struct trace_writer *writer, const struct trace_row *row,
                     struct lp_trace_track track, const struct lp_span *span, uint32_t label) {
    struct merged *merged = row->merged;
    uint64_t length = span->end - span->begin;
    if (!length || row->is_left_out || ferror_unlocked(writer->out)) return;
    if (!merged || length >= row->long_span ||
        lp_is_kept_whole(row->wholes, span->begin, span->end)) {
        flush_merged(writer->out, track, merged);
        write_slice(writer->out, track, span, details_of(writer, span, label));
        return;
    }
    if (!merged->count++) merged->begin = span->begin;
    merged->state_ns[span->state] += length;
    if (merged->count == row->run) flush_merged(writer->out, track, merged);
}

/* Returns whether it has a track. */
static bool end_row(FILE *out, struct trace_row *row, struct lp_trace_track track) {
    flush_merged(out, track, row->merged);
    free(row->merged);
    row->merged = NULL;
    return !row->is_left_out;
}

/* The kernel gives ids out again, and two lives must not share a track. */
static struct lp_trace_track thread_track(struct trace_writer *writer,
                                          const struct lp_thread *thread) {
    struct thread *known = LP_AT(writer->threads, thread->handle);
    if (known->ordinal == thread->ordinal) return known->track;
    uint32_t tid = (uint32_t)thread->tid;
    bool is_taken = tid >= LP_FIRST_SPARE_ID || lp_map_get(&writer->used_tids, tid);
    lp_map_put(&writer->used_tids, tid, true);
    *known = (struct thread){thread->ordinal,
                             {is_taken ? LP_FIRST_SPARE_ID + thread->ordinal : tid, thread->pid}};
    return known->track;
}

static struct lp_trace_track coroutine_track(const struct lp_coroutine *coroutine) {
    return (struct lp_trace_track){LP_FIRST_SPARE_ID + coroutine->ordinal, coroutine->pid};
}

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    struct trace_writer *writer = (struct trace_writer *)observer;
    add_span(writer, thread_row(writer, thread), thread_track(writer, thread), span, 0);
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    struct trace_writer *writer = (struct trace_writer *)observer;
    add_span(writer, coroutine_row(writer, coroutine), coroutine_track(coroutine), span,
             coroutine->label);
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct trace_writer *writer = (struct trace_writer *)observer;
    struct lp_trace_track track = thread_track(writer, thread);
    if (!end_row(writer->out, thread_row(writer, thread), track)) return;
    char *name = lp_trace_thread_name(thread);
    lp_trace_name(writer->out, "thread_name", track, name);
    if (thread->tid == thread->pid) lp_trace_name(writer->out, "process_name", track, name);
    free(name);
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct trace_writer *writer = (struct trace_writer *)observer;
    if (!end_row(writer->out, coroutine_row(writer, coroutine), coroutine_track(coroutine))) return;
    char *name =
        lp_add_text(lp_row_label(&writer->labels, coroutine), " co%" PRIu64, coroutine->number);
    lp_trace_name(writer->out, "thread_name", coroutine_track(coroutine), name);
    free(name);
    if (fate == LP_FATE_FAILED)
        lp_trace_instant(writer->out, coroutine_track(coroutine), observer->model->now,
                         lp_states[LP_FAILED].name,
                         writer->failed == coroutine->ordinal ? "error" : NULL, writer->error);
}

static void on_failure(struct lp_observer *observer, const struct lp_thread *thread,
                       const struct lp_coroutine *coroutine, const struct lp_event *event) {
    struct trace_writer *writer = (struct trace_writer *)observer;
    (void)thread;
    if (event->kind != LP_EVENT_FAILURE || coroutine_row(writer, coroutine)->is_left_out) return;
    char *message = (writer->shows_secrets ? lp_copy : lp_message_without_data)(event->text);
    char *stack = lp_stack_label(writer->names, NULL, event->stack, STACK_FRAMES);
    free(writer->error);
    writer->error = lp_add_text(message, "%sin %s", message[0] ? ", " : "", stack);
    writer->failed = coroutine->ordinal;
    free(stack);
}

static void on_log(struct lp_observer *observer, const struct lp_thread *thread,
                   const struct lp_coroutine *coroutine, const char *text) {
    struct trace_writer *writer = (struct trace_writer *)observer;
    if (writer->detail->census.lines++ < writer->detail->first_line) return;
    bool has_track = coroutine && !coroutine_row(writer, coroutine)->is_left_out;
    lp_trace_instant(writer->out,
                     has_track ? coroutine_track(coroutine) : thread_track(writer, thread),
                     observer->model->now, "log", "text", text);
}

/* The first event, so that each other can start with a comma. It says what was recorded. */
static void write_head(const struct lp_run *run, const struct lp_trace_detail *detail, FILE *out) {
    cJSON *event = lp_trace_event("M", "luaprof", (struct lp_trace_track){0});
    cJSON *facts = lp_json_add(event, "args", cJSON_CreateObject());
    char *command = lp_run_command_line(run), *shortfall = lp_trace_shortfall(detail);
    lp_json_integer(event, "ts", 0);
    lp_trace_text(facts, "command", command);
    lp_trace_text(facts, "host", run->host ? run->host : "");
    lp_json_integer(facts, "start_ns", run->wall_start);
    if (shortfall) lp_trace_text(facts, "reduced", shortfall);
    char *text = lp_must(cJSON_PrintUnformatted(event));
    fprintf(out, "{\"traceEvents\":[\n%s", text);
    cJSON_free(text);
    cJSON_Delete(event);
    free(shortfall);
    free(command);
}

static void free_writer(struct trace_writer *writer) {
    LP_EACH (text, writer->details) cJSON_free(*text);
    LP_EACH (row, writer->thread_rows) free(row->merged);
    LP_EACH (row, writer->coroutine_rows) free(row->merged);
    free(writer->thread_rows.items);
    free(writer->coroutine_rows.items);
    free(writer->details.items);
    free(writer->error);
    free(writer->lens.verdicts.items);
    lp_row_labels_free(&writer->labels);
    free(writer->threads.items);
    lp_map_free(&writer->detail_index);
    lp_map_free(&writer->used_tids);
}

char *lp_write_trace(struct lp_trace_export *trace, FILE *out) {
    const struct lp_model *first = trace->stalls->observer.model;
    struct lp_trace_detail *detail = &trace->detail;
    struct lp_model model;
    struct lp_trace_annotations annotations;
    struct lp_trace_counters counters;
    struct lp_trace_pauses pauses = {.names = &first->names, .detail = detail, .out = out};
    struct trace_writer writer = {.observer = {.thread_span = on_thread_span,
                                               .coroutine_span = on_coroutine_span,
                                               .log = on_log,
                                               .told = on_failure,
                                               .thread_end = on_thread_end,
                                               .coroutine_end = on_coroutine_end},
                                  .names = &first->names,
                                  .out = out,
                                  .detail = detail,
                                  .lens = {&first->names},
                                  .shows_secrets = trace->shows_secrets};
    write_head(&first->run, detail, out);
    detail->census = (struct lp_trace_census){0};
    lp_model_init(&model, trace->window);
    lp_model_observe(&model, &writer.observer);
    lp_row_labels_init(&writer.labels, &model, &writer.lens);
    lp_trace_annotations_init(&annotations, &model, &first->names, detail, out);
    lp_trace_counters_init(&counters, &model, detail, out);
    lp_trace_pauses_observe(&pauses, &model);
    char *problem = lp_replay(trace->recording, &model);
    lp_map_free(&pauses.tracks);
    lp_trace_counters_finish(&counters);
    lp_trace_loops(trace->stalls, !annotations.frames.count, detail, out);
    fputs("\n],\"displayTimeUnit\":\"ns\"}\n", out);
    lp_trace_annotations_free(&annotations);
    lp_model_free(&model);
    free_writer(&writer);
    return problem;
}

/* A stream that keeps nothing, and fails as a full disk does. */
static ssize_t use_room(void *cookie, const char *bytes, size_t size) {
    int64_t *room = cookie;
    (void)bytes;
    return (*room -= (int64_t)size) >= 0 ? (ssize_t)size : 0;
}

/* Sizes follow from the program's names and the depth of its stacks, so they are tried out. */
char *lp_fit_trace(struct lp_trace_export *trace, struct lp_plan *plan, uint64_t bytes) {
    for (uint64_t states = plan->limits.data;; states /= 2) {
        int64_t room = (int64_t)bytes;
        FILE *out = lp_must(fopencookie(&room, "w", (cookie_io_functions_t){.write = use_room}));
        char *problem = lp_write_trace(trace, out);
        fclose(out);
        if (problem || room >= 0 || states < FEWEST_STATES) return problem;
        lp_trace_reduce(&trace->detail, plan, states);
    }
}
