#include "src/export/trace.h"

#include <inttypes.h>

#include "src/base/text.h"
#include "src/lua/memory.h"
#include "src/report/frames.h"

/* The format knows only threads, so other tracks get ids above any that the kernel gives. */
#define FIRST_SPARE_ID 10000000
#define COUNTERS_PID FIRST_SPARE_ID
#define STACK_FRAMES 32

struct track {
    uint64_t ordinal, tid;
    int32_t pid;
};

struct writer {
    struct lp_observer observer;
    const struct lp_names *names; /* of the first replay, which knows the names learnt late */
    FILE *out;
    uint64_t slices;
    LP_ARRAY(struct track) threads; /* by handle */
    LP_ARRAY(char *) details;       /* the arguments of slices, as JSON */
    struct lp_map detail_index, used_tids;
    bool has_counters;
};

/* JSON has escapes for only some control characters, and the output may be a terminal. */
static void add_clean(cJSON *object, const char *key, const char *text) {
    char *clean = lp_clean(text, LP_FOR_TERMINAL);
    lp_json_text(object, key, clean);
    free(clean);
}

static cJSON *new_event(const char *phase, const char *name, struct track track) {
    cJSON *event = lp_must(cJSON_CreateObject());
    lp_json_text(event, "ph", phase);
    add_clean(event, "name", name);
    lp_json_text(event, "cat", phase[0] == 'M' ? "__metadata" : "luaprof");
    lp_json_integer(event, "pid", (uint32_t)track.pid);
    lp_json_integer(event, "tid", track.tid);
    return event;
}

/* Times are in microseconds. */
static void write_event(struct writer *writer, cJSON *event, uint64_t time) {
    char *text = lp_must(cJSON_PrintUnformatted(event));
    fprintf(writer->out, ",\n{\"ts\":%" PRIu64 ".%03u,%s", time / 1000, (unsigned)(time % 1000),
            text + 1);
    cJSON_free(text);
    cJSON_Delete(event);
}

static void write_name(struct writer *writer, const char *kind, struct track track,
                       const char *name) {
    cJSON *event = new_event("M", kind, track);
    add_clean(lp_json_add(event, "args", cJSON_CreateObject()), "name", name);
    write_event(writer, event, 0);
}

static char *describe(const struct lp_names *names, const struct lp_span *span) {
    cJSON *object = lp_must(cJSON_CreateObject());
    char *stack = lp_stack_label(names, NULL, span->stack, STACK_FRAMES);
    if (span->wait && span->wait->call[0]) add_clean(object, "call", span->wait->call);
    if (span->wait && span->wait->target[0]) add_clean(object, "target", span->wait->target);
    if (span->stack) add_clean(object, "stack", stack);
    char *text = lp_must(cJSON_PrintUnformatted(object));
    cJSON_Delete(object);
    free(stack);
    return text;
}

static const char *details_of(struct writer *writer, const struct lp_span *span) {
    if (!span->stack && !span->wait) return "{}";
    uint64_t key = span->stack;
    if (span->wait)
        key = lp_hash_text(lp_hash_text(lp_mix(key, 0), span->wait->call), span->wait->target);
    uint32_t number = lp_map_get(&writer->detail_index, key);
    if (!number) {
        *LP_APPEND(writer->details) = describe(writer->names, span);
        lp_map_put(&writer->detail_index, key, number = (uint32_t)writer->details.count);
    }
    return writer->details.items[number - 1];
}

/* A begin and an end, not one event with a duration: readers add that in floating point, and then
 * find that slices which touch overlap. speedscope pairs the two by name and arguments. */
static void write_slice(struct writer *writer, struct track track, const struct lp_span *span) {
    if (span->end == span->begin) return;
    const char *details = details_of(writer, span);
    for (int is_end = 0; is_end <= 1; is_end++) {
        uint64_t time = is_end ? span->end : span->begin;
        fprintf(writer->out,
                ",\n{\"ts\":%" PRIu64 ".%03u,\"ph\":\"%c\",\"name\":\"%s\",\"cat\":\"luaprof\","
                "\"pid\":%" PRIu32 ",\"tid\":%" PRIu64 ",\"args\":%s}",
                time / 1000, (unsigned)(time % 1000), is_end ? 'E' : 'B',
                lp_states[span->state].name, (uint32_t)track.pid, track.tid, details);
    }
    writer->slices++;
}

/* The kernel gives ids out again, and two lives must not share a track. */
static struct track thread_track(struct writer *writer, const struct lp_thread *thread) {
    struct track *track = LP_AT(writer->threads, thread->handle);
    if (track->ordinal == thread->ordinal) return *track;
    uint32_t tid = (uint32_t)thread->tid;
    bool is_taken = tid >= FIRST_SPARE_ID || lp_map_get(&writer->used_tids, tid);
    lp_map_put(&writer->used_tids, tid, true);
    *track = (struct track){thread->ordinal, is_taken ? FIRST_SPARE_ID + thread->ordinal : tid,
                            thread->pid};
    return *track;
}

static struct track coroutine_track(const struct lp_coroutine *coroutine) {
    return (struct track){coroutine->ordinal, FIRST_SPARE_ID + coroutine->ordinal, coroutine->pid};
}

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    struct writer *writer = (struct writer *)observer;
    write_slice(writer, thread_track(writer, thread), span);
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    write_slice((struct writer *)observer, coroutine_track(coroutine), span);
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct writer *writer = (struct writer *)observer;
    struct track track = thread_track(writer, thread);
    const char *name = thread->name[0] ? thread->name : "thread";
    write_name(writer, "thread_name", track, name);
    if (thread->tid == thread->pid) write_name(writer, "process_name", track, name);
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct writer *writer = (struct writer *)observer;
    char *body = lp_function_label(writer->names, lp_shown_as(writer->names, coroutine));
    char *name = lp_format("%s co%" PRIu64, body, coroutine->number);
    write_name(writer, "thread_name", coroutine_track(coroutine), name);
    free(name);
    free(body);
    if (fate != LP_FATE_FAILED) return;
    cJSON *event = new_event("I", lp_states[LP_FAILED].name, coroutine_track(coroutine));
    lp_json_text(event, "s", "t"); /* its scope is the track */
    lp_json_add(event, "args", cJSON_CreateObject());
    write_event(writer, event, observer->model->now);
}

static void on_counter(struct lp_observer *observer, const char *name, double value) {
    struct writer *writer = (struct writer *)observer;
    struct track track = {0, COUNTERS_PID, COUNTERS_PID};
    if (!writer->has_counters) write_name(writer, "process_name", track, "Counters");
    writer->has_counters = true;
    cJSON *event = new_event("C", name, track);
    lp_json_add(lp_json_add(event, "args", cJSON_CreateObject()), "value",
                cJSON_CreateNumber(value));
    write_event(writer, event, observer->model->now);
}

/* The first event, so that each other can start with a comma. It says what was recorded. */
static void write_head(const struct lp_run *run, FILE *out) {
    cJSON *event = new_event("M", "luaprof", (struct track){0});
    cJSON *facts = lp_json_add(event, "args", cJSON_CreateObject());
    char *command = lp_run_command_line(run);
    lp_json_integer(event, "ts", 0);
    add_clean(facts, "command", command);
    add_clean(facts, "host", run->host ? run->host : "");
    lp_json_integer(facts, "start_ns", run->wall_start);
    char *text = lp_must(cJSON_PrintUnformatted(event));
    fprintf(out, "{\"traceEvents\":[\n%s", text);
    cJSON_free(text);
    cJSON_Delete(event);
    free(command);
}

char *lp_write_trace(struct lp_recording *recording, struct lp_window window,
                     const struct lp_model *first, uint64_t *slices, FILE *out) {
    struct lp_model model;
    struct writer writer = {.observer = {.thread_span = on_thread_span,
                                         .coroutine_span = on_coroutine_span,
                                         .counter = on_counter,
                                         .thread_end = on_thread_end,
                                         .coroutine_end = on_coroutine_end},
                            .names = &first->names,
                            .out = out};
    write_head(&first->run, out);
    lp_model_init(&model, window);
    lp_model_observe(&model, &writer.observer);
    char *problem = lp_replay(recording, &model);
    fputs("\n],\"displayTimeUnit\":\"ns\"}\n", out);
    *slices = writer.slices;
    lp_model_free(&model);
    LP_EACH (text, writer.details) cJSON_free(*text);
    free(writer.details.items);
    free(writer.threads.items);
    lp_map_free(&writer.detail_index);
    lp_map_free(&writer.used_tids);
    return problem;
}
