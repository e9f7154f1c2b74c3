#include "src/export/pprof_writer.h"

#include <string.h>
#include <zlib.h>

#include "src/base/text.h"
#include "src/export/protobuf.h"
#include "src/model/event.h"
#include "src/report/lens.h"

#define CHUNK (1 << 16)
#define GZIP_WINDOW (16 + MAX_WBITS) /* the 16 asks for a gzip header */
#define ZLIB_MEMORY_LEVEL 8
#define THE_MAPPING 1

/* The field numbers of profile.proto. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_DURATION,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
    PROFILE_COMMENT,
    PROFILE_DEFAULT_TYPE,
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, HAS_FUNCTIONS = 7, HAS_FILES, HAS_LINES };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4, FUNCTION_START };

/* A message's fields may come in any order, so each thing is defined when it is first used. */
struct lp_pprof {
    const struct lp_names *names;
    struct lp_message profile; /* the part that is not yet compressed */
    struct lp_names strings;
    struct lp_map functions, locations;
    z_stream zlib;
    FILE *out;
};

static void drain(struct lp_pprof *writer, int flush) {
    uint8_t chunk[CHUNK];
    writer->zlib.next_in = writer->profile.items;
    writer->zlib.avail_in = (uInt)writer->profile.count;
    do {
        writer->zlib.next_out = chunk;
        writer->zlib.avail_out = sizeof chunk;
        deflate(&writer->zlib, flush);
        fwrite(chunk, 1, sizeof chunk - writer->zlib.avail_out, writer->out);
    } while (!writer->zlib.avail_out);
    writer->zlib.next_out = NULL;
    writer->profile.count = 0;
}

/* pprof prints these on a terminal as they are. */
static uint32_t string_of(struct lp_pprof *writer, const char *text) {
    char *clean = lp_clean(text, LP_FOR_TERMINAL);
    size_t known = writer->strings.texts.count;
    uint32_t id = lp_names_text(&writer->strings, clean);
    if (id == known) lp_message_bytes(&writer->profile, PROFILE_STRING, clean, strlen(clean));
    free(clean);
    return id;
}

static uint32_t take_string(struct lp_pprof *writer, char *text) {
    uint32_t id = string_of(writer, text);
    free(text);
    return id;
}

/* pprof tells functions apart by name alone, so the name includes the place. */
static uint32_t function_of(struct lp_pprof *writer, uint32_t function) {
    uint32_t id = lp_map_get(&writer->functions, function);
    if (id) return id;
    lp_map_put(&writer->functions, function, id = (uint32_t)writer->functions.count + 1);
    const struct lp_function *known = lp_function_of(writer->names, function);
    struct lp_message message = {0};
    lp_message_number(&message, FUNCTION_ID, id);
    lp_message_number(&message, FUNCTION_NAME,
                      take_string(writer, lp_function_label(writer->names, function)));
    lp_message_number(&message, FUNCTION_FILE,
                      string_of(writer, lp_text_of(writer->names, known->file)));
    lp_message_number(&message, FUNCTION_START, (uint64_t)LP_MAX(known->defined, 0));
    lp_message_take(&writer->profile, PROFILE_FUNCTION, &message);
    return id;
}

static uint32_t location_of(struct lp_pprof *writer, const struct lp_frame *frame) {
    uint64_t key = lp_pair(frame->function, (uint32_t)frame->line);
    uint32_t id = lp_map_get(&writer->locations, key);
    if (id) return id;
    lp_map_put(&writer->locations, key, id = (uint32_t)writer->locations.count + 1);
    struct lp_message location = {0}, line = {0};
    lp_message_number(&line, LINE_FUNCTION, function_of(writer, frame->function));
    lp_message_number(&line, LINE_NUMBER, (uint64_t)LP_MAX(frame->line, 0));
    lp_message_number(&location, LOCATION_ID, id);
    lp_message_number(&location, LOCATION_MAPPING, THE_MAPPING);
    lp_message_take(&location, LOCATION_LINE, &line);
    lp_message_take(&writer->profile, PROFILE_LOCATION, &location);
    return id;
}

void lp_pprof_add_sample(struct lp_pprof *writer, uint32_t stack, const int64_t *values,
                         size_t count, const struct lp_pprof_label *labels) {
    struct lp_message sample = {0}, part = {0};
    for (; stack; stack = lp_frame_of(writer->names, stack)->caller)
        lp_message_varint(&part, location_of(writer, lp_frame_of(writer->names, stack)));
    lp_message_take(&sample, SAMPLE_LOCATIONS, &part);
    for (size_t i = 0; i < count; i++) lp_message_varint(&part, (uint64_t)values[i]);
    lp_message_take(&sample, SAMPLE_VALUES, &part);
    for (; labels->key; labels++) {
        lp_message_number(&part, LABEL_KEY, string_of(writer, labels->key));
        lp_message_number(&part, LABEL_TEXT, string_of(writer, labels->text));
        lp_message_take(&sample, SAMPLE_LABEL, &part);
    }
    lp_message_take(&writer->profile, PROFILE_SAMPLE, &sample);
    if (writer->profile.count >= CHUNK) drain(writer, Z_NO_FLUSH);
}

struct lp_pprof_label lp_pprof_doubt(unsigned sample_flags) {
    if (!sample_flags) return (struct lp_pprof_label){NULL};
    return (struct lp_pprof_label){"estimated",
                                   lp_doubts_function(sample_flags) ? "function" : "line"};
}

static void add_type(struct lp_pprof *writer, unsigned field, struct lp_pprof_type type) {
    struct lp_message message = {0};
    lp_message_number(&message, TYPE_NAME, string_of(writer, type.name));
    lp_message_number(&message, TYPE_UNIT, string_of(writer, type.unit));
    lp_message_take(&writer->profile, field, &message);
}

void lp_pprof_add_type(struct lp_pprof *writer, struct lp_pprof_type type) {
    add_type(writer, PROFILE_SAMPLE_TYPE, type);
}

void lp_pprof_set_period(struct lp_pprof *writer, struct lp_pprof_type type, uint64_t period,
                         const char *default_type) {
    add_type(writer, PROFILE_PERIOD_TYPE, type);
    lp_message_number(&writer->profile, PROFILE_PERIOD, period);
    lp_message_number(&writer->profile, PROFILE_DEFAULT_TYPE, string_of(writer, default_type));
}

void lp_pprof_add_comment(struct lp_pprof *writer, const char *text) {
    lp_message_number(&writer->profile, PROFILE_COMMENT, string_of(writer, text));
}

/* Without a mapping that claims to have its symbols, pprof looks for a binary to read them from. */
static void add_mapping(struct lp_pprof *writer, const char *program) {
    struct lp_message mapping = {0};
    lp_message_number(&mapping, MAPPING_ID, THE_MAPPING);
    lp_message_number(&mapping, MAPPING_FILE, string_of(writer, program));
    for (unsigned field = HAS_FUNCTIONS; field <= HAS_LINES; field++)
        lp_message_number(&mapping, field, true);
    lp_message_take(&writer->profile, PROFILE_MAPPING, &mapping);
}

struct lp_pprof *lp_pprof_begin(const struct lp_names *names, const char *program,
                                uint64_t wall_begin, uint64_t duration, FILE *out) {
    struct lp_pprof *writer = lp_alloc(sizeof *writer);
    *writer = (struct lp_pprof){.names = names, .out = out};
    if (deflateInit2(&writer->zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
                     ZLIB_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        lp_must(NULL);
    lp_names_init(&writer->strings);
    lp_message_bytes(&writer->profile, PROFILE_STRING, "", 0);
    add_mapping(writer, program);
    lp_message_number(&writer->profile, PROFILE_TIME, wall_begin);
    lp_message_number(&writer->profile, PROFILE_DURATION, duration);
    return writer;
}

void lp_pprof_end(struct lp_pprof *writer) {
    drain(writer, Z_FINISH);
    deflateEnd(&writer->zlib);
    free(writer->profile.items);
    lp_names_free(&writer->strings);
    lp_map_free(&writer->functions);
    lp_map_free(&writer->locations);
    free(writer);
}
