#include "src/record/reader.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "src/base/text.h"
#include "src/record/format.h"

struct reader {
    struct lp_recording *file;
    struct lp_model *model;
    ZSTD_DCtx *zstd;
    LP_ARRAY(uint8_t) stored, raw;
    uint64_t origin;    /* where the first block begins, which is read as time 0 */
    uint64_t time;      /* up to which the recording has been read */
    bool has_present;   /* a snapshot has been applied */
    bool skip_snapshot; /* within a later one, which says nothing new */
};

struct cursor {
    const uint8_t *at, *end;
};

/* A number that is missing reads as 0, so that later versions may add to a record. */
LP_INLINE uint64_t take(struct cursor *cursor) {
    uint64_t number = 0;
    if (__builtin_expect(cursor->at < cursor->end && *cursor->at < 0x80, 1)) return *cursor->at++;
    for (unsigned shift = 0; cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        number |= (uint64_t)(byte & 0x7f) << (shift & 63);
        if (byte < 0x80) break;
    }
    return number;
}

static const char *take_text(struct cursor *cursor) {
    return memchr(cursor->at, '\0', (size_t)(cursor->end - cursor->at)) ? (const char *)cursor->at
                                                                        : "";
}

static bool define_text(struct lp_names *names, uint32_t id, struct cursor *fields) {
    char **text = LP_AT(names->texts, id);
    if (!*text) *text = lp_copy(take_text(fields));
    return true;
}

static bool define_function(struct lp_names *names, uint32_t id, struct cursor *fields) {
    uint64_t name = take(fields), file = take(fields), defined = take(fields);
    uint64_t shape = take(fields), origin = take(fields);
    if (name >= names->texts.count || file >= names->texts.count) return false;
    *LP_AT(names->functions, id) =
        (struct lp_function){(uint32_t)name, (uint32_t)file, (int32_t)(defined & INT32_MAX),
                             (uint32_t)shape, LP_MIN(origin, LP_FROM_NOWHERE)};
    return true;
}

static bool is_defined(const struct lp_names *names, uint64_t stack) {
    return !stack || (stack < names->stacks.count && names->stacks.items[stack].depth);
}

static bool define_stack(struct lp_names *names, uint32_t id, struct cursor *fields) {
    uint64_t caller = take(fields), function = take(fields), line = take(fields);
    if (is_defined(names, id)) return true;
    if (caller >= id || !is_defined(names, caller) || function >= names->functions.count)
        return false;
    uint32_t depth = names->stacks.items[caller].depth + 1;
    if (depth > LP_MAX_DEPTH) return false;
    *LP_AT(names->stacks, id) =
        (struct lp_frame){(uint32_t)caller, (uint32_t)function, (int32_t)(line & INT32_MAX), depth};
    return true;
}

static bool read_definition(struct reader *reader, unsigned kind, struct cursor fields) {
    if (kind == LP_SNAPSHOT_END) {
        reader->has_present = true;
        reader->skip_snapshot = false;
    }
    if (kind == LP_DEFINE_LINE) {
        uint32_t file = (uint32_t)take(&fields), line = (uint32_t)take(&fields);
        lp_names_add_line(&reader->model->names, file, line, take_text(&fields));
    }
    if (kind < LP_DEFINE_TEXT || kind > LP_DEFINE_STACK) return true;
    uint64_t id = take(&fields);
    if (!id || id >= LP_MAX_IDS) return false;
    return (kind == LP_DEFINE_TEXT ? define_text
            : kind == LP_DEFINE_FUNCTION
                ? define_function
                : define_stack)(&reader->model->names, (uint32_t)id, &fields);
}

static bool read_event(struct reader *reader, unsigned kind, uint64_t time, struct cursor cursor) {
    unsigned fields = lp_event_fields[kind];
    struct lp_event event = {time, kind, .text = ""};
    if (fields & LP_THREAD) event.thread = (uint32_t)take(&cursor);
    if (fields & LP_COROUTINE) event.coroutine = (uint32_t)take(&cursor);
    if (fields & LP_STACK) event.stack = (uint32_t)take(&cursor);
    if (fields & LP_VALUE) event.value = take(&cursor);
    if (fields & LP_EXTRA) event.extra = take(&cursor);
    if (fields & LP_TEXT) event.text = take_text(&cursor);
    if (kind == LP_EVENT_BEGIN) event.value += reader->origin;
    if (!is_defined(&reader->model->names, event.stack)) return false;
    lp_model_apply(reader->model, &event);
    return true;
}

/* Its two numbers are a thread and a coroutine, or a coroutine and a stack. */
LP_INLINE bool read_switch(struct lp_model *model, unsigned kind, uint64_t time,
                           struct cursor fields) {
    uint32_t first = (uint32_t)take(&fields), second = (uint32_t)take(&fields);
    if (kind == LP_EVENT_RESUME)
        lp_model_resume(model, time, first, second);
    else if (is_defined(&model->names, second))
        lp_model_yield(model, time, first, second);
    else
        return false;
    return true;
}

LP_INLINE bool read_record(struct reader *reader, unsigned kind, uint64_t time,
                           struct cursor fields) {
    if (kind >= LP_EVENT_COUNT) return read_definition(reader, kind, fields);
    if (reader->skip_snapshot) return true;
    if (kind == LP_EVENT_RESUME || kind == LP_EVENT_YIELD)
        return read_switch(reader->model, kind, time, fields);
    return read_event(reader, kind, time, fields);
}

static bool read_records(struct reader *reader, const struct lp_block_header *header) {
    struct cursor records = {reader->raw.items, reader->raw.items + header->records_size};
    struct cursor times = {records.end, records.end + header->times_size};
    uint64_t time = header->begin;
    if (header->flags & LP_BLOCK_OPENS_SEGMENT) reader->skip_snapshot = reader->has_present;
    while (records.at < records.end) {
        unsigned kind = *records.at++;
        uint64_t size = take(&records), step = take(&times);
        if (size > (uint64_t)(records.end - records.at) || step > header->end - time) return false;
        struct cursor fields = {records.at, records.at + size};
        records.at += size;
        time += step;
        if (!read_record(reader, kind, time, fields)) return false;
    }
    return true;
}

static bool read_at(const struct reader *reader, uint64_t offset, void *out, size_t size) {
    return pread(reader->file->fd, out, size, (off_t)offset) == (ssize_t)size;
}

enum block_status { WHOLE, MISSING, DAMAGED };

static enum block_status read_header(const struct reader *reader, uint64_t offset,
                                     struct lp_block_header *header) {
    if (!read_at(reader, offset, header, sizeof *header)) return MISSING;
    if (header->check != lp_block_check(header) || header->stored_size > 2 * LP_MAX_BLOCK ||
        (uint64_t)header->records_size + header->times_size > LP_MAX_BLOCK ||
        header->begin < reader->origin || header->begin > header->end ||
        header->end > INT64_MAX / 2)
        return DAMAGED;
    header->begin -= reader->origin;
    header->end -= reader->origin;
    return offset + sizeof *header + header->stored_size <= reader->file->size ? WHOLE : MISSING;
}

static bool read_block(struct reader *reader, uint64_t offset,
                       const struct lp_block_header *header) {
    size_t size = (size_t)header->records_size + header->times_size;
    LP_AT(reader->stored, header->stored_size);
    LP_AT(reader->raw, size);
    return read_at(reader, offset + sizeof *header, reader->stored.items, header->stored_size) &&
           ZSTD_decompressDCtx(reader->zstd, reader->raw.items, size, reader->stored.items,
                               header->stored_size) == size &&
           read_records(reader, header);
}

/* The offset of the last segment that opens before the window. */
static uint64_t find_start(const struct reader *reader) {
    struct lp_block_header header;
    uint64_t start = sizeof(struct lp_file_header);
    for (uint64_t at = start;
         read_header(reader, at, &header) == WHOLE && header.begin < reader->model->window.begin;
         at += sizeof header + header.stored_size)
        if (header.flags & LP_BLOCK_OPENS_SEGMENT) start = at;
    return start;
}

static enum block_status read_blocks(struct reader *reader) {
    struct lp_block_header header;
    if (read_header(reader, sizeof(struct lp_file_header), &header) == WHOLE)
        reader->origin = header.begin;
    for (uint64_t at = find_start(reader);; at += sizeof header + header.stored_size) {
        enum block_status status = read_header(reader, at, &header);
        if (status != WHOLE) return status;
        bool last = header.flags & LP_BLOCK_LAST;
        if ((last || header.begin <= reader->model->window.end) && !read_block(reader, at, &header))
            return DAMAGED;
        reader->time = header.end;
        if (reader->file->progress) reader->file->progress((double)at / (double)reader->file->size);
        if (last) return WHOLE;
    }
}

static char *check_file(struct reader *reader) {
    struct stat info;
    struct lp_file_header header;
    if (fstat(reader->file->fd, &info) != 0) return lp_copy(strerror(errno));
    if (S_ISDIR(info.st_mode)) return lp_copy("it is a folder, not a recording");
    if (!S_ISREG(info.st_mode)) return lp_copy("it is not a regular file");
    if (!reader->file->size) reader->file->size = (uint64_t)info.st_size;
    if (!reader->file->size) return lp_copy("the file is empty");
    if (!read_at(reader, 0, &header, sizeof header) ||
        memcmp(header.magic, LP_FORMAT_MAGIC, sizeof header.magic) != 0)
        return lp_copy("it is not a luaprof recording (those are named NAME.luaprof)");
    if (header.version != LP_FORMAT_VERSION)
        return lp_format("it has format version %u, and this luaprof reads version %d; use a "
                         "newer luaprof",
                         header.version, LP_FORMAT_VERSION);
    return NULL;
}

char *lp_replay(struct lp_recording *recording, struct lp_model *model) {
    struct reader reader = {.file = recording, .model = model};
    char *problem = check_file(&reader);
    if (problem) return problem;
    reader.zstd = lp_must(ZSTD_createDCtx());
    enum block_status status = read_blocks(&reader);
    if (recording->progress) recording->progress(1);
    recording->length = reader.time;
    recording->origin = reader.origin;
    ZSTD_freeDCtx(reader.zstd);
    free(reader.stored.items);
    free(reader.raw.items);
    if (!reader.has_present)
        return lp_copy(status == DAMAGED ? "its first block is damaged"
                                         : "it is cut off before its first event");
    if (model->window.begin && model->window.begin >= reader.time)
        return lp_format("the window begins at %s, but the recording is only %s long",
                         lp_show_time(model->window.begin).text, lp_show_time(reader.time).text);
    if (status != WHOLE) {
        model->run.complete = false;
        lp_run_warn(&model->run, "The recording is %s after %s; what follows is missing.",
                    status == DAMAGED ? "damaged" : "cut off", lp_show_time(reader.time).text);
    }
    lp_model_finish(model, reader.time);
    return NULL;
}
