#include "src/view/statemap_file.h"

#include <inttypes.h>
#include <string.h>

#include "src/base/text.h"
#include "src/wire/stamp.h"

#define MAX_PLAIN 256 /* bytes of an entity or a tag that the quick reader takes */
#define MAX_TIME (UINT64_C(1) << 62)

#define PROGRESS_STEP 4096 /* objects */

struct parser {
    struct lp_statemap_file *file;
    const char *begin, *at, *end;
    const char *object; /* the start of the one being read, or the place of a fault */
};

LP_PRINTF(2, 3) static char *fault(const struct parser *parser, const char *format, ...) {
    size_t line = 1;
    for (const char *at = parser->begin; at < parser->object; at++)
        line += *at == '\n' || (*at == '\r' && at + 1 < parser->end && at[1] != '\n');
    va_list arguments;
    va_start(arguments, format);
    char *cause = lp_vformat(format, arguments), *message = lp_format("line %zu: %s", line, cause);
    va_end(arguments);
    free(cause);
    return message;
}

static struct lp_entity *entity_named(struct lp_statemap_file *file, const char *name) {
    uint32_t text = lp_names_text(&file->names, name);
    if (!lp_map_get(&file->entity_index, text)) {
        LP_APPEND(file->entities)->name = text;
        lp_map_put(&file->entity_index, text, (uint32_t)file->entities.count);
    }
    return &file->entities.items[lp_map_get(&file->entity_index, text) - 1];
}

static char *add_datum(struct parser *parser, uint64_t time, const char *name, uint64_t state,
                       const char *tag) {
    struct lp_statemap_file *file = parser->file;
    if (state >= file->state_count)
        return fault(parser, "state %" PRIu64 " is not declared; the metadata has 0 to %u", state,
                     file->state_count - 1);
    if (time >= MAX_TIME)
        return fault(parser, "the time is too large; it counts nanoseconds since \"start\"");
    struct lp_entity *entity = entity_named(file, name);
    uint64_t before = entity->data.count ? entity->data.items[entity->data.count - 1].time : 0;
    if (time < before)
        return fault(parser,
                     "time %" PRIu64 " is before the last time of entity \"%.80s\", %" PRIu64, time,
                     name, before);
    *LP_APPEND(entity->data) =
        (struct lp_datum){time, (uint32_t)state, lp_names_text(&file->names, tag)};
    file->end = LP_MAX(file->end, time);
    return NULL;
}

/* The quick reader. Nearly all of a file is flat data, which cJSON would take seconds over. */

static inline bool skip_to(struct parser *parser, char wanted) {
    while (parser->at < parser->end && (unsigned char)*parser->at <= ' ' && *parser->at)
        parser->at++;
    if (parser->at == parser->end || *parser->at != wanted) return false;
    parser->at++;
    return true;
}

static inline bool take_plain(struct parser *parser, char out[MAX_PLAIN]) {
    if (!skip_to(parser, '"')) return false;
    for (size_t length = 0; length < MAX_PLAIN && parser->at < parser->end; length++) {
        char c = out[length] = *parser->at++;
        if (c == '"') out[length] = '\0';
        if (c == '"' || c == '\\' || (unsigned char)c < ' ') return c == '"';
    }
    return false;
}

static inline bool take_whole(struct parser *parser, uint64_t *number) {
    bool quoted = skip_to(parser, '"');
    const char *first = parser->at;
    for (*number = 0; parser->at < parser->end && (unsigned)(*parser->at - '0') < 10; parser->at++)
        *number = *number * 10 + (uint64_t)(*parser->at - '0');
    return parser->at > first && parser->at - first < 20 &&
           (!quoted || (parser->at < parser->end && *parser->at++ == '"'));
}

/* Returns false for anything but a plain datum. */
static bool read_quickly(struct parser *parser, char **problem) {
    char key[MAX_PLAIN], entity[MAX_PLAIN], tag[MAX_PLAIN];
    uint64_t time = 0, state = 0;
    unsigned seen = 0;
    tag[0] = '\0';
    if (!skip_to(parser, '{')) return false;
    do {
        if (!take_plain(parser, key) || !skip_to(parser, ':')) return false;
        if (strcmp(key, "time") == 0 && take_whole(parser, &time))
            seen |= 1;
        else if (strcmp(key, "entity") == 0 && take_plain(parser, entity))
            seen |= 2;
        else if (strcmp(key, "state") == 0 && take_whole(parser, &state))
            seen |= 4;
        else if (strcmp(key, "tag") != 0 || !take_plain(parser, tag))
            return false;
    } while (skip_to(parser, ','));
    if (seen != 7 || !skip_to(parser, '}')) return false;
    *problem = add_datum(parser, time, entity, state, tag);
    return true;
}

/* The full reader. */

static const cJSON *member(const cJSON *object, const char *name) {
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, name);
    return cJSON_IsNull(item) ? NULL : item;
}

static bool whole_of(const cJSON *item, uint64_t *number) {
    const char *text = cJSON_GetStringValue(item);
    if (text) {
        text += *text == '+';
        *number = strtoull(text, NULL, 10);
        return text[0] && !text[strspn(text, "0123456789")];
    }
    if (!cJSON_IsNumber(item) || !(item->valuedouble >= 0 && item->valuedouble < 1.8e19))
        return false;
    *number = (uint64_t)item->valuedouble;
    return (double)*number == item->valuedouble;
}

/* A string's own text, or any other value as JSON. For the caller to free. */
static char *text_of(const cJSON *item) {
    if (!item || cJSON_IsString(item)) return lp_copy(item ? item->valuestring : "");
    return lp_must(cJSON_PrintUnformatted(item));
}

static uint32_t text_id(struct lp_statemap_file *file, const cJSON *item) {
    char *text = text_of(item);
    uint32_t id = lp_names_text(&file->names, text);
    free(text);
    return id;
}

static char *read_metadata(struct parser *parser, const cJSON *object) {
    struct lp_statemap_file *file = parser->file;
    const cJSON *start = member(object, "start"), *states = member(object, "states"), *state;
    uint64_t seconds, nanoseconds, value;
    if (!cJSON_IsObject(states) || !states->child)
        return fault(parser,
                     "a statemap starts with its metadata, which has \"start\" and \"states\"");
    if (!cJSON_IsArray(start) || !whole_of(cJSON_GetArrayItem(start, 0), &seconds) ||
        !whole_of(cJSON_GetArrayItem(start, 1), &nanoseconds) || seconds > UINT64_MAX / LP_SECOND ||
        nanoseconds > UINT64_MAX - seconds * LP_SECOND)
        return fault(parser, "\"start\" must be [seconds, nanoseconds] since 1970");
    if (cJSON_GetArraySize(states) > LP_MAX_STATES)
        return fault(parser, "there are more than %d states", LP_MAX_STATES);
    file->start = seconds * LP_SECOND + nanoseconds;
    file->title = text_id(file, member(object, "title"));
    file->host = text_id(file, member(object, "host"));
    file->state_count = (uint32_t)cJSON_GetArraySize(states);
    cJSON_ArrayForEach(state, states) {
        if (!whole_of(member(state, "value"), &value) || value >= file->state_count ||
            file->states[value].name)
            return fault(parser, "state \"%.80s\" needs a \"value\" of its own, from 0 to %u",
                         state->string, file->state_count - 1);
        file->states[value].name =
            lp_names_text(&file->names, state->string[0] ? state->string : "(unnamed)");
        file->states[value].colour = text_id(file, member(state, "color"));
    }
    return NULL;
}

/* Its members become lines of "name: value". */
static void read_tag(struct lp_statemap_file *file, const cJSON *object, uint64_t state) {
    char *note = NULL;
    size_t size = 0;
    FILE *out = lp_must(open_memstream(&note, &size));
    const cJSON *item;
    cJSON_ArrayForEach(item, object) {
        if (strcmp(item->string, "state") == 0 || strcmp(item->string, "tag") == 0) continue;
        char *value = text_of(item);
        fprintf(out, "%s%s: %s", ftell(out) ? "\n" : "", item->string, value);
        free(value);
    }
    fclose(out);
    uint32_t text = lp_names_text(&file->names, note);
    if (text)
        lp_map_put(&file->tag_notes, lp_pair((uint32_t)state, text_id(file, member(object, "tag"))),
                   text);
    free(note);
}

static char *read_datum(struct parser *parser, const cJSON *object, const char *entity,
                        uint64_t state) {
    uint64_t time;
    if (!member(object, "time")) return fault(parser, "the datum has no \"time\"");
    if (!whole_of(member(object, "time"), &time))
        return fault(parser, "\"time\" must be a whole number of nanoseconds, 0 or more");
    if (!member(object, "entity")) return fault(parser, "the datum has no \"entity\"");
    char *tag = text_of(member(object, "tag")),
         *problem = add_datum(parser, time, entity, state, tag);
    free(tag);
    return problem;
}

static char *read_object(struct parser *parser, const cJSON *object) {
    struct lp_statemap_file *file = parser->file;
    const cJSON *state = member(object, "state");
    char *entity = text_of(member(object, "entity")), *problem = NULL;
    uint64_t value = 0;
    if (!file->state_count)
        problem = read_metadata(parser, object);
    else if (member(object, "states"))
        problem = fault(
            parser, "here is a second metadata object; give each statemap as a file of its own");
    else if (state && !whole_of(state, &value))
        problem = fault(parser, "\"state\" must be the value of a declared state");
    else if (state && member(object, "tag") && !member(object, "time") && !member(object, "entity"))
        read_tag(file, object, value);
    else if (state)
        problem = read_datum(parser, object, entity, value);
    else if (member(object, "description") && member(object, "entity"))
        entity_named(file, entity)->description = text_id(file, member(object, "description"));
    else if (!member(object, "event"))
        problem =
            fault(parser, "the object has no \"state\", and is no description or event either");
    free(entity);
    return problem;
}

/* cJSON stops at the last byte that it was given, or in a string that goes on past it. */
static bool ran_out(const char *stop, const char *end) {
    return end - stop <= (ptrdiff_t)sizeof "false" ||
           (stop[-1] == '"' && !memchr(stop, '\n', (size_t)(end - stop)));
}

/* In the file's last object, that stops cJSON where a missing end would. */
static bool has_comma_before_brace(const struct parser *parser) {
    const char *at = memrchr(parser->object, '}', (size_t)(parser->end - parser->object));
    while (at && (unsigned char)*--at <= ' ') {
    }
    return at && *at == ',';
}

static char *read_fully(struct parser *parser) {
    if (*parser->object != '{' && !parser->file->state_count)
        return fault(
            parser,
            "a JSON object should start here; it is not a luaprof recording, nor a statemap");
    if (*parser->object != '{') return fault(parser, "a JSON object should start here");
    size_t left = (size_t)(parser->end - parser->object), most = (size_t)LP_MAX_OBJECT_MB << 20;
    cJSON *object =
        cJSON_ParseWithLengthOpts(parser->object, LP_MIN(left, most), &parser->at, false);
    if (!object && left > most && ran_out(parser->at, parser->object + most))
        return fault(parser, "the object here is larger than %d MB, so this is no statemap",
                     LP_MAX_OBJECT_MB);
    if (!object) {
        bool cut_off = !memchr(parser->object, '}', (size_t)(parser->end - parser->object)) ||
                       (parser->at + 1 >= parser->end && !has_comma_before_brace(parser));
        if (!cut_off) parser->object = parser->at;
        return fault(parser,
                     cut_off ? "the file ends inside this object" : "this is not valid JSON");
    }
    char *problem = read_object(parser, object);
    cJSON_Delete(object);
    return problem;
}

char *lp_statemap_parse(struct lp_statemap_file *file, const char *text, size_t size,
                        void (*progress)(double part)) {
    struct parser parser = {file, text, text, text + size, text};
    char *problem = NULL;
    *file = (struct lp_statemap_file){0};
    lp_names_init(&file->names);
    if (size > (size_t)LP_MAX_STATEMAP_GB << 30)
        return lp_format("it is no recording, and a statemap has at most %d GB",
                         LP_MAX_STATEMAP_GB);
    if (size >= 2 &&
        (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2) || !text[0] || !text[1]))
        return fault(&parser, "the file is UTF-16 or binary; a statemap is UTF-8");
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) parser.at += 3;
    skip_to(&parser, '[');
    for (size_t count = 1; !problem; count++) {
        if (progress && count % PROGRESS_STEP == 0)
            progress((double)(parser.at - text) / (double)size);
        while (skip_to(&parser, ',') || skip_to(&parser, ']')) {
        }
        if ((parser.object = parser.at) == parser.end) break;
        if (!file->state_count || !read_quickly(&parser, &problem)) problem = read_fully(&parser);
        if (!problem && file->entities.count > LP_MAX_ENTITIES)
            problem = fault(&parser, "there are more than %s entities; export a shorter window",
                            lp_show_count(LP_MAX_ENTITIES).text);
    }
    if (progress) progress(1);
    return problem || file->state_count
               ? problem
               : fault(&parser, "the file has no metadata, nor anything else");
}

void lp_statemap_file_free(struct lp_statemap_file *file) {
    LP_EACH (entity, file->entities) free(entity->data.items);
    free(file->entities.items);
    lp_map_free(&file->entity_index);
    lp_map_free(&file->tag_notes);
    lp_names_free(&file->names);
}
