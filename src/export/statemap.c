#include "src/export/statemap.h"

#include <inttypes.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/row_labels.h"
#include "src/report/zones.h"
#include "src/wire/mix.h"
#include "src/wire/stamp.h"

#define TITLE_WIDTH 120
#define TAG_FRAMES 16
#define MANY_TAGS 100000 /* further ones have no zone and no given name */

/* An entity that is being written. */
struct statemap_row {
    uint64_t ordinal;
    struct drawn *drawn; /* NULL if the plan leaves it out */
};

struct drawn {
    char entity[48];
    uint64_t run, long_span;
    const struct lp_whole *wholes;
    /* The run of short spans that is being merged. Each state keeps its longest span's tag, but
     * for a pause's, which would make all the time on a CPU the collector's. */
    uint64_t begin, count;
    uint64_t state_ns[LP_STATE_COUNT], longest[LP_STATE_COUNT];
    uint32_t tags[LP_STATE_COUNT];
};

/* What the program had said of an entity during a span. Either may be 0. */
struct given {
    uint32_t label, zone;
};

struct statemap_writer {
    struct lp_observer observer;
    const struct lp_plan *plan;
    const struct lp_names *names; /* of the first replay, which knows the names learnt late */
    struct lp_lens lens;
    struct lp_row_labels labels;
    FILE *out;
    LP_ARRAY(struct statemap_row) threads, coroutines; /* by handle */
    LP_ARRAY(char *) tags;
    struct lp_map tag_index;
    struct lp_map uses; /* of each entity's name */
};

static void add_clean(cJSON *object, const char *key, const char *text) {
    char *clean = lp_clean(text, LP_FOR_STATEMAP);
    lp_json_text(object, key, clean);
    free(clean);
}

static void take_clean(cJSON *object, const char *key, char *text) {
    add_clean(object, key, text);
    free(text);
}

static void write_metadata(const struct lp_model *model, const struct lp_plan *plan, FILE *out) {
    uint64_t start = model->run.wall_start + model->window.begin;
    char *line = lp_run_command_line(&model->run), *command = lp_clean(line, LP_FOR_JSON);
    char *shortfall = plan ? lp_plan_shortfall(plan) : NULL;
    cJSON *metadata = lp_must(cJSON_CreateObject());
    cJSON *times = lp_json_add(metadata, "start", cJSON_CreateArray());
    lp_json_integer(times, NULL, start / LP_SECOND);
    lp_json_integer(times, NULL, start % LP_SECOND);
    lp_shorten(command, TITLE_WIDTH);
    take_clean(metadata, "title",
               shortfall ? lp_format("%s (%s)", command, shortfall) : lp_copy(command));
    add_clean(metadata, "host", model->run.host ? model->run.host : "");
    lp_json_text(metadata, "entityKind", LP_STATEMAP_ENTITY_KIND);
    cJSON *states = lp_json_add(metadata, "states", cJSON_CreateObject());
    for (unsigned value = 0; value < LP_STATE_COUNT; value++) {
        cJSON *state = lp_json_add(states, lp_states[value].name, cJSON_CreateObject());
        lp_json_integer(state, "value", value);
        lp_json_text(state, "color", lp_states[value].statemap_colour);
    }
    lp_json_write_line(out, metadata);
    free(shortfall);
    free(command);
    free(line);
}

/* The tag is readable by itself, and its number keeps it unique. */
static char *tag_text(const struct statemap_writer *writer, const struct lp_span *span,
                      struct given given, const char *place) {
    const char *parts[] = {given.label ? lp_zone_name(writer->names, given.label) : "",
                           given.zone ? lp_zone_name(writer->names, given.zone) : "",
                           span->is_collecting ? LP_COLLECTOR : "",
                           span->wait ? span->wait->call : "", place};
    char *text = lp_copy("");
    for (size_t i = 0; i < LP_COUNT(parts); i++) {
        char *longer = lp_format("%s%s%s", text, text[0] && parts[i][0] ? " " : "", parts[i]);
        free(text);
        text = longer;
    }
    char *numbered = lp_format("%s#%zu", text, writer->tags.count + 1);
    char *tag = lp_clean(numbered, LP_FOR_STATEMAP);
    free(numbered);
    free(text);
    return tag;
}

static char *define_tag(struct statemap_writer *writer, const struct lp_span *span,
                        struct given given) {
    const struct lp_names *names = writer->names;
    uint32_t lead = lp_lead_frame(&writer->lens, span->stack);
    const struct lp_frame *frame = lp_frame_of(names, lead);
    char *place = lp_place_label(names, frame->function, frame->line);
    char *tag = tag_text(writer, span, given, place);
    cJSON *definition = lp_must(cJSON_CreateObject());
    lp_json_integer(definition, "state", span->state);
    lp_json_text(definition, "tag", tag);
    if (span->wait && span->wait->call[0]) add_clean(definition, "call", span->wait->call);
    if (span->wait && span->wait->target[0]) add_clean(definition, "target", span->wait->target);
    if (span->is_collecting) lp_json_text(definition, "pause", "gc");
    if (lead) {
        add_clean(definition, "function", lp_function_name(names, frame->function));
        add_clean(definition, "line", place);
        take_clean(definition, "stack", lp_stack_label(names, NULL, span->stack, TAG_FRAMES));
    }
    if (given.label) add_clean(definition, "name", lp_zone_name(names, given.label));
    if (given.zone) add_clean(definition, "zone", lp_zone_name(names, given.zone));
    lp_json_write_line(writer->out, definition);
    free(place);
    return tag;
}

static uint64_t key_of(const struct lp_span *span, struct given given) {
    uint64_t key = lp_mix(lp_mix(lp_pair(2 * span->state + span->is_collecting, span->stack), 0),
                          lp_pair(given.label, given.zone));
    return span->wait ? lp_hash_text(lp_hash_text(key, span->wait->call), span->wait->target) : key;
}

/* Zones begin and end within a span on a CPU, so only a wait or a yield has one innermost zone. */
static uint32_t tag_of(struct statemap_writer *writer, const struct lp_span *span,
                       struct given given) {
    bool has_place = span->stack || span->wait;
    if (!has_place) given.zone = 0;
    if (writer->tags.count >= MANY_TAGS && !lp_map_get(&writer->tag_index, key_of(span, given)))
        given = (struct given){0};
    if (!has_place && !given.label && !span->is_collecting) return 0;
    uint64_t key = key_of(span, given);
    uint32_t number = lp_map_get(&writer->tag_index, key);
    if (number) return number;
    char *tag = define_tag(writer, span, given);
    *LP_APPEND(writer->tags) = tag;
    lp_map_put(&writer->tag_index, key, (uint32_t)writer->tags.count);
    return (uint32_t)writer->tags.count;
}

static char *put_number(char *out, uint64_t number) {
    char digits[20];
    size_t at = sizeof digits;
    do digits[--at] = (char)('0' + number % 10);
    while (number /= 10);
    return mempcpy(out, digits + at, sizeof digits - at);
}

/* Written by hand, because cJSON takes 45 times as long. Clean text needs no escapes. */
static void write_datum(struct statemap_writer *writer, const struct drawn *drawn, uint64_t time,
                        enum lp_state state, uint32_t tag) {
    char line[160], *out = stpcpy(line, "{\"time\":\"");
    out = put_number(out, time - writer->observer.model->window.begin);
    out = stpcpy(stpcpy(stpcpy(out, "\",\"entity\":\""), drawn->entity), "\",\"state\":");
    out = stpcpy(put_number(out, state), tag ? ",\"tag\":\"" : "}\n");
    fwrite_unlocked(line, 1, (size_t)(out - line), writer->out);
    if (!tag) return;
    fputs_unlocked(writer->tags.items[tag - 1], writer->out);
    fputs_unlocked("\"}\n", writer->out);
}

static void flush_run(struct statemap_writer *writer, struct drawn *drawn) {
    for (int state = 0; drawn->count && state < LP_STATE_COUNT; state++) {
        if (!drawn->state_ns[state]) continue;
        write_datum(writer, drawn, drawn->begin, state, drawn->tags[state]);
        drawn->begin += drawn->state_ns[state];
        drawn->state_ns[state] = drawn->longest[state] = drawn->tags[state] = 0;
    }
    drawn->count = 0;
}

static inline void draw(struct statemap_writer *writer, struct drawn *drawn,
                        const struct lp_span *span, struct given given) {
    uint64_t length = span->end - span->begin;
    if (!drawn || !length) return;
    if (drawn->run == 1 || length >= drawn->long_span ||
        lp_is_kept_whole(drawn->wholes, span->begin, span->end)) {
        flush_run(writer, drawn);
        write_datum(writer, drawn, span->begin, span->state, tag_of(writer, span, given));
        return;
    }
    if (!drawn->count++) drawn->begin = span->begin;
    drawn->state_ns[span->state] += length;
    if (length > drawn->longest[span->state] && !span->is_collecting) {
        drawn->longest[span->state] = length;
        drawn->tags[span->state] = tag_of(writer, span, given);
    }
    if (drawn->count == drawn->run) flush_run(writer, drawn);
}

/* The kernel gives ids out again. Two lives in one row would be taken for one, or overlap. */
static void make_unique(struct statemap_writer *writer, struct drawn *drawn) {
    uint64_t key = lp_hash_text(0, drawn->entity);
    uint32_t uses = lp_map_get(&writer->uses, key) + 1;
    size_t length = strlen(drawn->entity);
    lp_map_put(&writer->uses, key, uses);
    if (uses > 1) snprintf(drawn->entity + length, sizeof drawn->entity - length, ".%u", uses);
}

static void open_row(struct statemap_writer *writer, struct statemap_row *row, uint64_t ordinal,
                     int32_t pid, const char *prefix, uint64_t number) {
    uint32_t planned = writer->plan ? lp_map_get(&writer->plan->row_index, ordinal) : 0;
    *row = (struct statemap_row){ordinal, NULL};
    if (writer->plan && !planned) return;
    row->drawn = lp_alloc(sizeof *row->drawn);
    row->drawn->run = planned ? writer->plan->rows.items[planned - 1].run : 1;
    row->drawn->long_span = planned ? writer->plan->rows.items[planned - 1].long_span : 0;
    row->drawn->wholes = planned ? writer->plan->rows.items[planned - 1].wholes : NULL;
    snprintf(row->drawn->entity, sizeof row->drawn->entity, "%d/%s%" PRIu64, pid, prefix, number);
    make_unique(writer, row->drawn);
}

static inline struct drawn *thread_row(struct statemap_writer *writer,
                                       const struct lp_thread *thread) {
    struct statemap_row *row = LP_AT(writer->threads, thread->handle);
    if (row->ordinal != thread->ordinal)
        open_row(writer, row, thread->ordinal, thread->pid, "", (uint32_t)thread->tid);
    return row->drawn;
}

static inline struct drawn *coroutine_row(struct statemap_writer *writer,
                                          const struct lp_coroutine *coroutine) {
    struct statemap_row *row = LP_AT(writer->coroutines, coroutine->handle);
    if (row->ordinal != coroutine->ordinal)
        open_row(writer, row, coroutine->ordinal, coroutine->pid, "co", coroutine->number);
    return row->drawn;
}

static uint32_t path_of(const struct lp_model *model, uint32_t zone) {
    return zone ? model->zones.items[zone].path : 0;
}

/* That of the code that it runs, which may be a coroutine's. */
static uint32_t innermost_zone(const struct lp_model *model, const struct lp_thread *thread) {
    for (uint32_t at = thread->top; at; at = model->coroutines.items[at].resumer)
        if (model->coroutines.items[at].zone) return model->coroutines.items[at].zone;
    return thread->zone;
}

static void on_thread_span(struct lp_observer *observer, const struct lp_thread *thread,
                           const struct lp_span *span) {
    struct statemap_writer *writer = (struct statemap_writer *)observer;
    uint32_t zone = path_of(observer->model, innermost_zone(observer->model, thread));
    draw(writer, thread_row(writer, thread), span, (struct given){0, zone});
}

LP_INLINE void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                                 const struct lp_span *span) {
    struct statemap_writer *writer = (struct statemap_writer *)observer;
    draw(writer, coroutine_row(writer, coroutine), span,
         (struct given){coroutine->label, path_of(observer->model, coroutine->zone)});
}

LP_SLICE_AS_SPANS

/* Entities end in order of time, so the file's last datum is its latest, as the renderer needs. */
static void close_row(struct statemap_writer *writer, struct drawn *drawn, char *description,
                      enum lp_state state) {
    cJSON *object = lp_must(cJSON_CreateObject());
    lp_json_text(object, "entity", drawn->entity);
    take_clean(object, "description", description);
    lp_json_write_line(writer->out, object);
    flush_run(writer, drawn);
    write_datum(writer, drawn, writer->observer.model->now, state, 0);
    free(drawn);
}

static void on_thread_end(struct lp_observer *observer, const struct lp_thread *thread) {
    struct statemap_writer *writer = (struct statemap_writer *)observer;
    struct drawn *drawn = thread_row(writer, thread);
    if (drawn)
        close_row(writer, drawn, lp_copy(thread->name[0] ? thread->name : "thread"), LP_DEAD);
}

static void on_coroutine_end(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                             enum lp_fate fate) {
    struct statemap_writer *writer = (struct statemap_writer *)observer;
    struct drawn *drawn = coroutine_row(writer, coroutine);
    if (!drawn) return;
    close_row(writer, drawn, lp_row_label(&writer->labels, coroutine),
              fate == LP_FATE_FAILED ? LP_FAILED : LP_DEAD);
}

char *lp_write_statemap(struct lp_recording *recording, struct lp_window window,
                        const struct lp_model *first, const struct lp_plan *plan, FILE *out) {
    struct lp_model model;
    struct statemap_writer writer = {.observer = {.thread_span = on_thread_span,
                                                  .coroutine_span = on_coroutine_span,
                                                  .whole_slice = on_whole_slice,
                                                  .thread_end = on_thread_end,
                                                  .coroutine_end = on_coroutine_end},
                                     .plan = plan,
                                     .names = &first->names,
                                     .lens = {.names = &first->names},
                                     .out = out};
    write_metadata(first, plan, out);
    lp_model_init(&model, window);
    lp_model_observe(&model, &writer.observer);
    lp_row_labels_init(&writer.labels, &model, &writer.lens);
    char *problem = lp_replay(recording, &model);
    lp_model_free(&model);
    LP_EACH (tag, writer.tags) free(*tag);
    free(writer.tags.items);
    lp_row_labels_free(&writer.labels);
    free(writer.threads.items);
    free(writer.coroutines.items);
    free(writer.lens.verdicts.items);
    lp_map_free(&writer.tag_index);
    lp_map_free(&writer.uses);
    return problem;
}
