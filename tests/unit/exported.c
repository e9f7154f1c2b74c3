#include "tests/unit/exported.h"

#include <unistd.h>
#include <zlib.h>

#include "tests/unit/unit.h"

enum { PROFILE_SAMPLE = 2, SAMPLE_VALUES = 2, HAS_LENGTH = 2 }; /* of profile.proto */

struct output export_as(const char *format, enum lp_weight weight, struct story story,
                        struct lp_window window) {
    struct lp_recording recording = story_record(story, 0);
    struct lp_export job = {lp_export_formats, &recording, window, weight};
    struct output output;
    while (strcmp(job.format->name, format) != 0) job.format++;
    FILE *out = open_memstream(&output.text, &output.size);
    ck_assert_pstr_eq(lp_export_read(&job), NULL);
    ck_assert_pstr_eq(lp_export_write(&job, out), NULL);
    fclose(out);
    lp_export_free(&job);
    close(recording.fd);
    return output;
}

static uint64_t read_varint(const uint8_t **at) {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
        value |= (uint64_t)(**at & 0x7f) << shift;
        if (!(*(*at)++ & 0x80)) return value;
    }
}

/* The weight is the last of its values. */
static uint64_t sample_ns(const uint8_t *at) {
    for (uint64_t size; read_varint(&at) >> 3 != SAMPLE_VALUES; at += size) size = read_varint(&at);
    uint64_t size = read_varint(&at), value = 0;
    for (const uint8_t *end = at + size; at < end;) value = read_varint(&at);
    return value;
}

struct pprof_totals pprof_totals(struct output output) {
    static uint8_t plain[1 << 22];
    z_stream zlib = {(uint8_t *)output.text, (uInt)output.size, 0, plain, sizeof plain};
    const uint8_t *at = plain;
    struct pprof_totals totals = {0, 0};
    ck_assert_int_eq(inflateInit2(&zlib, 16 + MAX_WBITS), Z_OK);
    ck_assert_int_eq(inflate(&zlib, Z_FINISH), Z_STREAM_END);
    while (at < zlib.next_out) {
        uint64_t key = read_varint(&at), value = read_varint(&at);
        if (key >> 3 == PROFILE_SAMPLE)
            totals = (struct pprof_totals){totals.samples + 1, totals.ns + sample_ns(at)};
        if (key & HAS_LENGTH) at += value;
    }
    ck_assert_ptr_eq(at, zlib.next_out);
    inflateEnd(&zlib);
    return totals;
}

enum lp_state state_named(const char *text) {
    enum lp_state state = 0;
    while (state < LP_STATE_COUNT &&
           strncmp(lp_states[state].name, text, strlen(lp_states[state].name)) != 0)
        state++;
    return state;
}

uint64_t trace_time(const cJSON *event, const char *clock) {
    return (uint64_t)(cJSON_GetObjectItem(event, clock)->valuedouble * 1000 + 0.5);
}
