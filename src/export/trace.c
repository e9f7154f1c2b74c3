#include "src/export/trace.h"

#include "src/export/trace_loops.h"
#include "src/export/trace_marks.h"
#include "src/report/frames.h"
#include "src/report/zones.h"
#include "src/wire/mix.h"

#define COUNTERS_PID LP_FIRST_SPARE_ID
#define STACK_FRAMES 32

struct thread {
    uint64_t ordinal;
    struct lp_trace_track track;
};

struct writer {
    struct lp_observer observer;
    const struct lp_names *names; /* of the first replay, which knows the names learnt late */
    FILE *out;
    uint64_t slices;
    LP_ARRAY(struct thread) threads; /* by handle */
    LP_ARRAY(char *) details;        /* the arguments of slices, as JSON */
    struct lp_map detail_index, used_tids;
    bool has_counters;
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

static const char *details_of(struct writer *writer, const struct lp_span *span, uint32_t label) {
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

/* `label` is a coroutine's given name, or 0. */
static void write_slice(struct writer *writer, struct lp_trace_track track,
                        const struct lp_span *span, uint32_t label) {
    char name[32];
    if (span->end == span->begin) return;
    const char *details = details_of(writer, span, label);
    snprintf(name, sizeof name, "\"%s\"", lp_states[span->state].name);
    lp_trace_edge(writer->out, track, (struct lp_trace_edge){'B', span->begin, name, details});
    lp_trace_edge(writer->out, track, (struct lp_trace_edge){'E', span->end, name, details});
    writer->slices++;
}

/* The kernel gives ids out again, and two lives must not share a track. */
static struct lp_trace_track thread_track(struct writer *writer, const struct lp_thread *thread) {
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
    struct writer *writer = (struct writer *)observer;
    write_slice(writer, thread_track(writer, thread), span, 0);
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    write_slice((struct writer *)observer, coroutine_track(coroutine), span, coroutine->label);
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct writer *writer = (struct writer *)observer;
    struct lp_trace_track track = thread_track(writer, thread);
    char *name = lp_trace_thread_name(thread);
    lp_trace_name(writer->out, "thread_name", track, name);
    if (thread->tid == thread->pid) lp_trace_name(writer->out, "process_name", track, name);
    free(name);
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct writer *writer = (struct writer *)observer;
    char *name = lp_trace_coroutine_name(writer->names, coroutine);
    lp_trace_name(writer->out, "thread_name", coroutine_track(coroutine), name);
    free(name);
    if (fate == LP_FATE_FAILED)
        lp_trace_instant(writer->out, coroutine_track(coroutine), observer->model->now,
                         lp_states[LP_FAILED].name, NULL, NULL);
}

static void on_log(struct lp_observer *observer, const struct lp_thread *thread,
                   const struct lp_coroutine *coroutine, const char *text) {
    struct writer *writer = (struct writer *)observer;
    lp_trace_instant(writer->out,
                     coroutine ? coroutine_track(coroutine) : thread_track(writer, thread),
                     observer->model->now, "log", "text", text);
}

static void on_counter(struct lp_observer *observer, const char *name, double value) {
    struct writer *writer = (struct writer *)observer;
    struct lp_trace_track track = {COUNTERS_PID, COUNTERS_PID};
    if (!writer->has_counters) lp_trace_name(writer->out, "process_name", track, "Counters");
    writer->has_counters = true;
    char *shown = lp_trace_given_name(name);
    cJSON *event = lp_trace_event("C", shown, track);
    free(shown);
    lp_json_add(lp_json_add(event, "args", cJSON_CreateObject()), "value",
                cJSON_CreateNumber(value));
    lp_trace_write(writer->out, event, observer->model->now);
}

/* The first event, so that each other can start with a comma. It says what was recorded. */
static void write_head(const struct lp_run *run, FILE *out) {
    cJSON *event = lp_trace_event("M", "luaprof", (struct lp_trace_track){0});
    cJSON *facts = lp_json_add(event, "args", cJSON_CreateObject());
    char *command = lp_run_command_line(run);
    lp_json_integer(event, "ts", 0);
    lp_trace_text(facts, "command", command);
    lp_trace_text(facts, "host", run->host ? run->host : "");
    lp_json_integer(facts, "start_ns", run->wall_start);
    char *text = lp_must(cJSON_PrintUnformatted(event));
    fprintf(out, "{\"traceEvents\":[\n%s", text);
    cJSON_free(text);
    cJSON_Delete(event);
    free(command);
}

char *lp_write_trace(struct lp_recording *recording, struct lp_window window,
                     const struct lp_stalls *stalls, uint64_t *slices, FILE *out) {
    const struct lp_model *first = stalls->observer.model;
    struct lp_model model;
    struct lp_trace_marks marks;
    struct writer writer = {.observer = {.thread_span = on_thread_span,
                                         .coroutine_span = on_coroutine_span,
                                         .counter = on_counter,
                                         .log = on_log,
                                         .thread_end = on_thread_end,
                                         .coroutine_end = on_coroutine_end},
                            .names = &first->names,
                            .out = out};
    write_head(&first->run, out);
    lp_model_init(&model, window);
    lp_model_observe(&model, &writer.observer);
    lp_trace_marks_init(&marks, &model, &first->names, out);
    char *problem = lp_replay(recording, &model);
    *slices = writer.slices + marks.slices + lp_trace_loops(stalls, !marks.frames.count, out);
    fputs("\n],\"displayTimeUnit\":\"ns\"}\n", out);
    lp_trace_marks_free(&marks);
    lp_model_free(&model);
    LP_EACH (text, writer.details) cJSON_free(*text);
    free(writer.details.items);
    free(writer.threads.items);
    lp_map_free(&writer.detail_index);
    lp_map_free(&writer.used_tids);
    return problem;
}
