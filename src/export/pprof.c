#include "src/export/pprof.h"

#include <string.h>
#include <zlib.h>

#include "src/base/text.h"
#include "src/export/protobuf.h"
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
struct pprof_writer {
    const struct lp_names *names;
    struct lp_message profile; /* the part that is not yet compressed */
    struct lp_names strings;
    struct lp_map functions, locations;
    z_stream zlib;
    FILE *out;
};

static void drain(struct pprof_writer *writer, int flush) {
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
static uint32_t string_of(struct pprof_writer *writer, const char *text) {
    char *clean = lp_clean(text, LP_FOR_TERMINAL);
    size_t known = writer->strings.texts.count;
    uint32_t id = lp_names_text(&writer->strings, clean);
    if (id == known) lp_message_bytes(&writer->profile, PROFILE_STRING, clean, strlen(clean));
    free(clean);
    return id;
}

static uint32_t take_string(struct pprof_writer *writer, char *text) {
    uint32_t id = string_of(writer, text);
    free(text);
    return id;
}

/* pprof tells functions apart by name alone, so the name includes the place. */
static uint32_t function_of(struct pprof_writer *writer, uint32_t function) {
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

static uint32_t location_of(struct pprof_writer *writer, const struct lp_frame *frame) {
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

static void add_label(struct pprof_writer *writer, struct lp_message *sample, const char *key,
                      const char *text) {
    struct lp_message label = {0};
    lp_message_number(&label, LABEL_KEY, string_of(writer, key));
    lp_message_number(&label, LABEL_TEXT, string_of(writer, text));
    lp_message_take(sample, SAMPLE_LABEL, &label);
}

static void add_sample(struct pprof_writer *writer, enum lp_weight weight,
                       const struct lp_weighted_stack *item) {
    const struct lp_names *names = writer->names;
    struct lp_message sample = {0}, list = {0};
    for (uint32_t at = item->stack; at; at = lp_frame_of(names, at)->caller)
        lp_message_varint(&list, location_of(writer, lp_frame_of(names, at)));
    lp_message_take(&sample, SAMPLE_LOCATIONS, &list);
    if (lp_weight_infos[weight].counted) lp_message_varint(&list, item->count);
    lp_message_varint(&list, item->amount);
    lp_message_take(&sample, SAMPLE_VALUES, &list);
    char *body = lp_function_label(names, lp_frame_of(names, item->body)->function);
    if (weight != LP_WEIGHT_LIVE)
        add_label(writer, &sample, "coroutine", item->in_coroutine ? body : "(none)");
    if (weight <= LP_WEIGHT_SUSPENDED)
        add_label(writer, &sample, "state", lp_states[item->state].name);
    if (item->doubts)
        add_label(writer, &sample, "estimated",
                  lp_doubts_function(item->doubts) ? "function" : "line");
    lp_message_take(&writer->profile, PROFILE_SAMPLE, &sample);
    free(body);
}

static void add_type(struct pprof_writer *writer, unsigned field, const char *name,
                     const char *unit) {
    struct lp_message type = {0};
    lp_message_number(&type, TYPE_NAME, string_of(writer, name));
    lp_message_number(&type, TYPE_UNIT, string_of(writer, unit));
    lp_message_take(&writer->profile, field, &type);
}

static void add_types(struct pprof_writer *writer, enum lp_weight weight,
                      const struct lp_run *run) {
    const struct lp_weight_info *info = &lp_weight_infos[weight];
    const char *type = info->space ? info->space : info->name;
    const char *unit = info->space ? "bytes" : "nanoseconds";
    uint64_t period = weight == LP_WEIGHT_CPU && run->rate ? 1000000000 / run->rate : 1;
    if (info->counted) add_type(writer, PROFILE_SAMPLE_TYPE, info->counted, "count");
    add_type(writer, PROFILE_SAMPLE_TYPE, type, unit);
    add_type(writer, PROFILE_PERIOD_TYPE, info->space ? "space" : type, unit);
    lp_message_number(&writer->profile, PROFILE_PERIOD, info->space ? run->memory_rate : period);
    lp_message_number(&writer->profile, PROFILE_DEFAULT_TYPE, string_of(writer, type));
}

/* Without a mapping that claims to have its symbols, pprof looks for a binary to read them from. */
static void add_mapping(struct pprof_writer *writer, const struct lp_run *run) {
    const char *program = run->command.count ? basename(run->command.items[0]) : "";
    struct lp_message mapping = {0};
    lp_message_number(&mapping, MAPPING_ID, THE_MAPPING);
    lp_message_number(&mapping, MAPPING_FILE, string_of(writer, program));
    for (unsigned field = HAS_FUNCTIONS; field <= HAS_LINES; field++)
        lp_message_number(&mapping, field, true);
    lp_message_take(&writer->profile, PROFILE_MAPPING, &mapping);
}

static void add_run(struct pprof_writer *writer, const struct lp_model *model) {
    const struct lp_run *run = &model->run;
    struct lp_message *profile = &writer->profile;
    char *command = lp_run_command_line(run);
    lp_message_number(profile, PROFILE_TIME, run->wall_start + model->window.begin);
    lp_message_number(profile, PROFILE_DURATION, model->window.end - model->window.begin);
    lp_message_number(
        profile, PROFILE_COMMENT,
        take_string(writer, lp_format("%s: %s", run->host ? run->host : "", command)));
    LP_EACH (warning, run->warnings)
        lp_message_number(profile, PROFILE_COMMENT, string_of(writer, *warning));
    free(command);
}

/* pprof shows comments above each report, but labels only on request. */
static void mention_estimates(struct pprof_writer *writer, const struct lp_weights *weights) {
    struct lp_amount sum = {0};
    LP_EACH (item, weights->stacks)
        lp_amount_add(&sum, (struct lp_amount){item->amount, item->doubts ? item->amount : 0});
    if (sum.estimated <= sum.all / 100) return;
    char *text = lp_format("%.0f%% is at an estimated line or function: -tagfocus=estimated=.",
                           100.0 * (double)sum.estimated / (double)sum.all);
    lp_message_number(&writer->profile, PROFILE_COMMENT, take_string(writer, text));
}

void lp_write_pprof(const struct lp_weights *weights, FILE *out) {
    const struct lp_model *model = weights->observer.model;
    struct pprof_writer writer = {.names = weights->names, .out = out};
    if (deflateInit2(&writer.zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
                     ZLIB_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        lp_must(NULL);
    lp_names_init(&writer.strings);
    lp_message_bytes(&writer.profile, PROFILE_STRING, "", 0);
    add_types(&writer, weights->weight, &model->run);
    add_mapping(&writer, &model->run);
    add_run(&writer, model);
    mention_estimates(&writer, weights);
    LP_EACH (item, weights->stacks) {
        add_sample(&writer, weights->weight, item);
        if (writer.profile.count >= CHUNK) drain(&writer, Z_NO_FLUSH);
    }
    drain(&writer, Z_FINISH);
    deflateEnd(&writer.zlib);
    free(writer.profile.items);
    lp_names_free(&writer.strings);
    lp_map_free(&writer.functions);
    lp_map_free(&writer.locations);
}
