#include "src/record/reader.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "src/base/text.h"
#include "src/record/format.h"
#include "src/record/ids.h"

#define SLACK 64 /* bytes after a block, more than read_slices looks ahead */

struct reader {
    int write_error; /* that the last block read tells of */
    struct lp_recording *file;
    struct lp_model *model;
    ZSTD_DCtx *zstd;
    LP_ARRAY(uint8_t) stored, raw;
    struct lp_ids threads, coroutines, texts, functions, stacks;
    uint64_t costly;    /* records that LP_THREAD_ALLOWANCE is for */
    char *excess;       /* the limit that the file breaks, or NULL */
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
    size_t size = LP_MIN((size_t)(cursor->end - cursor->at), LP_MAX_RECORD_TEXT);
    return memchr(cursor->at, '\0', size) ? (const char *)cursor->at : "";
}

static bool exceed(struct reader *reader, uint64_t limit, const char *what) {
    reader->excess = lp_format("it has more than %s %s, which is the limit; it is damaged, or "
                               "luaprof did not write it",
                               lp_show_count(limit).text, what);
    return false;
}

/* Takes an id that is being defined, and gives its number. Returns false for a bad one. */
static bool take_new(struct reader *reader, struct cursor *fields, struct lp_ids *ids,
                     uint32_t limit, const char *what, uint32_t *number) {
    uint64_t id = take(fields);
    if (id >= limit) return exceed(reader, limit - 1, what);
    *number = lp_ids_define(ids, (uint32_t)id);
    return id != 0;
}

static bool define_text(struct reader *reader, struct cursor *fields) {
    uint32_t id;
    if (!take_new(reader, fields, &reader->texts, LP_MAX_IDS, "texts", &id)) return false;
    char **text = LP_AT(reader->model->names.texts, id);
    if (!*text) *text = lp_copy(take_text(fields));
    return true;
}

static bool define_function(struct reader *reader, struct cursor *fields) {
    struct lp_names *names = &reader->model->names;
    uint32_t id;
    if (!take_new(reader, fields, &reader->functions, LP_MAX_IDS, "functions", &id)) return false;
    uint32_t name = lp_ids_find(&reader->texts, take(fields));
    uint32_t file = lp_ids_find(&reader->texts, take(fields));
    uint64_t defined = take(fields), shape = take(fields), origin = take(fields);
    uint32_t source = lp_ids_find(&reader->texts, take(fields)), variant = (uint32_t)take(fields);
    if (origin > LP_FROM_INTERPRETER) origin = LP_FROM_NOWHERE;
    if (source >= names->texts.count) source = LP_NO_SOURCE;
    if (name >= names->texts.count || file >= names->texts.count) return false;
    *LP_AT(names->functions, id) = (struct lp_function){
        name,    file,        (int32_t)(defined & INT32_MAX), (uint32_t)shape, origin, source,
        variant, take(fields)};
    return true;
}

static bool is_defined(const struct lp_names *names, uint32_t stack) {
    return !stack || (stack < names->stacks.count && names->stacks.items[stack].depth);
}

static bool define_stack(struct reader *reader, struct cursor *fields) {
    struct lp_names *names = &reader->model->names;
    uint32_t id;
    if (!take_new(reader, fields, &reader->stacks, LP_MAX_IDS, "stacks", &id)) return false;
    uint32_t caller = lp_ids_find(&reader->stacks, take(fields));
    uint32_t function = lp_ids_find(&reader->functions, take(fields));
    int32_t line = (int32_t)(take(fields) & INT32_MAX);
    if (is_defined(names, id)) return true;
    if (caller >= id || !is_defined(names, caller) || function >= names->functions.count)
        return false;
    uint32_t depth = names->stacks.items[caller].depth + 1;
    if (depth > LP_MAX_DEPTH) return exceed(reader, LP_MAX_DEPTH, "frames in a stack");
    *LP_AT(names->stacks, id) = (struct lp_frame){caller, function, line, depth};
    return true;
}

static void define_line(struct reader *reader, struct cursor *fields) {
    uint32_t file = lp_ids_find(&reader->texts, take(fields)), line = (uint32_t)take(fields);
    lp_names_add_line(&reader->model->names, file, line, take_text(fields));
}

static bool read_definition(struct reader *reader, unsigned kind, struct cursor fields) {
    switch (kind) {
    case LP_DEFINE_TEXT: return define_text(reader, &fields);
    case LP_DEFINE_FUNCTION: return define_function(reader, &fields);
    case LP_DEFINE_STACK: return define_stack(reader, &fields);
    case LP_DEFINE_LINE: define_line(reader, &fields); break;
    case LP_SNAPSHOT_END:
        reader->has_present = true;
        reader->skip_snapshot = false;
        break;
    default: break;
    }
    return true;
}

/* Defines the handle that a new thread or coroutine starts with. Returns false past a limit. */
static bool admit(struct reader *reader, unsigned kind, struct cursor fields) {
    uint64_t most = LP_THREAD_ALLOWANCE + reader->file->size;
    uint32_t handle;
    if (kind == LP_EVENT_COROUTINE)
        take_new(reader, &fields, &reader->coroutines, LP_MAX_COROUTINES, "coroutines at once",
                 &handle);
    else if (++reader->costly > most)
        exceed(reader, most, "threads and Luas for its size");
    else if (kind == LP_EVENT_THREAD)
        take_new(reader, &fields, &reader->threads, LP_MAX_THREADS, "threads at once", &handle);
    return !reader->excess;
}

/* A loop's key was made of the id of its stack, which may have another number here. */
static uint64_t key_of_loop(const struct lp_event *event, uint64_t stack_id) {
    for (size_t call = 0; stack_id != event->stack && call < LP_CALL_COUNT; call++)
        if (lp_site_key((uint32_t)stack_id, lp_calls[call].name) == event->extra)
            return lp_site_key(event->stack, lp_calls[call].name);
    return event->extra;
}

static bool read_event(struct reader *reader, unsigned kind, uint64_t time, struct cursor cursor) {
    unsigned fields = lp_event_fields[kind];
    struct lp_event event = {time, kind, .text = ""};
    uint64_t stack_id = 0;
    bool is_limited = kind == LP_EVENT_COROUTINE || kind == LP_EVENT_THREAD ||
                      kind == LP_EVENT_RUNTIME || kind == LP_EVENT_LOOP;
    if (is_limited && !admit(reader, kind, cursor)) return false;
    if (fields & LP_THREAD) event.thread = lp_ids_find(&reader->threads, take(&cursor));
    if (fields & LP_COROUTINE) event.coroutine = lp_ids_find(&reader->coroutines, take(&cursor));
    if (fields & LP_STACK) event.stack = lp_ids_find(&reader->stacks, stack_id = take(&cursor));
    if (fields & LP_VALUE) event.value = take(&cursor);
    if (fields & LP_EXTRA) event.extra = take(&cursor);
    if (fields & LP_TEXT) event.text = take_text(&cursor);
    if (kind == LP_EVENT_BEGIN) event.value += reader->origin;
    if (kind == LP_EVENT_LOOP) event.extra = key_of_loop(&event, stack_id);
    if (!is_defined(&reader->model->names, event.stack)) return false;
    if (lp_event_has(kind, LP_SECOND_STACK)) {
        event.extra = lp_ids_find(&reader->stacks, event.extra);
        if (!is_defined(&reader->model->names, (uint32_t)event.extra)) return false;
    }
    lp_model_apply(reader->model, &event);
    return true;
}

/* Its two numbers are a thread and a coroutine, or a coroutine and a stack. */
LP_INLINE bool read_switch(struct reader *reader, unsigned kind, uint64_t time,
                           struct cursor fields) {
    uint64_t first = take(&fields), second = take(&fields);
    if (kind == LP_EVENT_RESUME) {
        lp_model_resume(reader->model, time, lp_ids_find(&reader->threads, first),
                        lp_ids_find(&reader->coroutines, second));
        return true;
    }
    uint32_t stack = lp_ids_find(&reader->stacks, second);
    if (!is_defined(&reader->model->names, stack)) return false;
    lp_model_yield(reader->model, time, lp_ids_find(&reader->coroutines, first), stack);
    return true;
}

LP_INLINE bool read_record(struct reader *reader, unsigned kind, uint64_t time,
                           struct cursor fields) {
    if (kind >= LP_EVENT_COUNT) return read_definition(reader, kind, fields);
    if (reader->skip_snapshot) return true;
    if (kind == LP_EVENT_RESUME || kind == LP_EVENT_YIELD)
        return read_switch(reader, kind, time, fields);
    return read_event(reader, kind, time, fields);
}

/* A number of up to three bytes, with no look at the end. A longer one comes out as LONGER or more.
 */
#define LONGER (1u << 21)
LP_INLINE uint32_t take_short(const uint8_t **at) {
    uint32_t number = *(*at)++;
    if (__builtin_expect(number < 0x80, 1)) return number;
    number += (*(*at)++ << 7) - 0x80;
    return number < 0x4000 ? number : number + (*(*at)++ << 14) - 0x4000;
}

/* Reads on while a resume is followed by that coroutine's yield, and nothing about either is
 * unusual. Returns the time that it has come to. */
static __attribute__((noinline)) uint64_t read_slices(const struct reader *reader,
                                                      struct cursor *records, struct cursor *times,
                                                      uint64_t time, uint64_t end) {
    while (*records->at == LP_EVENT_RESUME) {
        const uint8_t *first = records->at, *at = first + 2, *steps = times->at;
        struct lp_whole_slice slice;
        slice.thread = take_short(&at);
        slice.coroutine = take_short(&at);
        const uint8_t *second = at;
        if (second != first + 2 + first[1] || *second != LP_EVENT_YIELD) break;
        at += 2;
        if (take_short(&at) != slice.coroutine) break;
        slice.stack = take_short(&at);
        uint32_t before = take_short(&steps), length = take_short(&steps);
        slice.begin = time + before;
        slice.end = slice.begin + length;
        if ((slice.thread | slice.coroutine | slice.stack | before | length) >= LONGER ||
            at != second + 2 + second[1] || at > records->end || steps > times->end ||
            slice.end > end)
            break;
        slice.thread = lp_ids_find(&reader->threads, slice.thread);
        slice.coroutine = lp_ids_find(&reader->coroutines, slice.coroutine);
        slice.stack = lp_ids_find(&reader->stacks, slice.stack);
        if (!is_defined(&reader->model->names, slice.stack)) break;
        records->at = at;
        times->at = steps;
        time = slice.end;
        lp_model_slice(reader->model, &slice);
    }
    return time;
}

static bool read_records(struct reader *reader, const struct lp_block_header *header) {
    struct cursor records = {reader->raw.items, reader->raw.items + header->records_size};
    struct cursor times = {records.end, records.end + header->times_size};
    uint64_t time = header->begin;
    if (header->flags & LP_BLOCK_OPENS_SEGMENT) reader->skip_snapshot = reader->has_present;
    while (records.at < records.end) {
        if (*records.at == LP_EVENT_RESUME && !reader->skip_snapshot) {
            time = read_slices(reader, &records, &times, time, header->end);
            if (records.at == records.end) break;
        }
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
    LP_AT(reader->raw, size + SLACK);
    return read_at(reader, offset + sizeof *header, reader->stored.items, header->stored_size) &&
           ZSTD_decompressDCtx(reader->zstd, reader->raw.items, size, reader->stored.items,
                               header->stored_size) == size &&
           read_records(reader, header);
}

/* The offset of the last segment that opens before the window. The headers also tell, before
 * anything is unpacked, whether that would be too much. */
static uint64_t find_start(struct reader *reader) {
    struct lp_block_header header = {0};
    uint64_t start = sizeof(struct lp_file_header), unpacked = 0;
    uint64_t most = LP_EXPANSION_ALLOWANCE + LP_MAX_EXPANSION * reader->file->size;
    for (uint64_t at = start;
         !(header.flags & LP_BLOCK_LAST) && read_header(reader, at, &header) == WHOLE;
         at += sizeof header + header.stored_size) {
        if (header.flags & LP_BLOCK_OPENS_SEGMENT && header.begin < reader->model->window.begin) {
            start = at;
            reader->time = header.begin;
        }
        unpacked += (uint64_t)header.records_size + header.times_size;
    }
    if (unpacked > most) exceed(reader, most, "bytes of records for its size");
    return start;
}

static enum block_status read_blocks(struct reader *reader) {
    struct lp_block_header header;
    if (read_header(reader, sizeof(struct lp_file_header), &header) == WHOLE)
        reader->origin = header.begin;
    for (uint64_t at = find_start(reader); !reader->excess;
         at += sizeof header + header.stored_size) {
        enum block_status status = read_header(reader, at, &header);
        if (status != WHOLE) return status;
        bool last = header.flags & LP_BLOCK_LAST;
        if ((last || header.begin <= reader->model->window.end) && !read_block(reader, at, &header))
            return DAMAGED;
        reader->time = header.end;
        reader->write_error = (int)(header.flags >> LP_BLOCK_ERROR_SHIFT);
        if (reader->file->progress) reader->file->progress((double)at / (double)reader->file->size);
        if (last) return WHOLE;
    }
    return DAMAGED;
}

static void release(struct reader *reader) {
    ZSTD_freeDCtx(reader->zstd);
    free(reader->stored.items);
    free(reader->raw.items);
    lp_map_free(&reader->threads.others);
    lp_map_free(&reader->coroutines.others);
    lp_map_free(&reader->texts.others);
    lp_map_free(&reader->functions.others);
    lp_map_free(&reader->stacks.others);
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
    release(&reader);
    if (reader.excess) return reader.excess;
    if (!reader.has_present && !reader.time)
        return lp_copy(status == DAMAGED ? "its first block is damaged"
                                         : "it is cut off before its first event");
    if (!reader.has_present || (model->window.begin && model->window.begin >= reader.time))
        return lp_format(
            status == WHOLE     ? "the window begins at %s, but the recording is only %s long"
            : status == DAMAGED ? "the window begins at %s, but the recording is damaged after %s"
                                : "the window begins at %s, but the recording is cut off after %s",
            lp_show_time(model->window.begin).text, lp_show_time(reader.time).text);
    if (status != WHOLE) {
        model->run.complete = false;
        lp_run_warn(&model->run, "The recording is %s after %s; what follows is missing.",
                    status == DAMAGED ? "damaged" : "cut off", lp_show_time(reader.time).text);
        if (reader.write_error)
            lp_run_warn(&model->run,
                        "No more could be written (%s). Make room, or raise the limit.",
                        strerror(reader.write_error));
    }
    lp_model_finish(model, reader.time);
    return NULL;
}

struct lp_reader {
    struct reader reader;
    uint64_t at;         /* the offset of the next block */
    uint64_t last_check; /* of the header before it */
    bool is_damaged;
};

struct lp_reader *lp_reader_new(struct lp_recording *recording, struct lp_model *model) {
    struct lp_reader *steps = lp_alloc(sizeof *steps);
    steps->reader = (struct reader){.file = recording, model, lp_must(ZSTD_createDCtx())};
    steps->at = sizeof(struct lp_file_header);
    return steps;
}

bool lp_reader_step(struct lp_reader *steps) {
    struct reader *reader = &steps->reader;
    struct lp_block_header header;
    if (steps->at == sizeof(struct lp_file_header) && !reader->origin &&
        read_header(reader, steps->at, &header) == WHOLE)
        reader->origin = header.begin;
    if (steps->is_damaged || read_header(reader, steps->at, &header) != WHOLE) return false;
    steps->is_damaged = !read_block(reader, steps->at, &header);
    if (steps->is_damaged) return false;
    steps->at += sizeof header + header.stored_size;
    steps->last_check = header.check;
    reader->file->length = header.end;
    return true;
}

bool lp_reader_move(struct lp_reader *steps, int fd, uint64_t size) {
    struct lp_recording file = {fd, size};
    struct reader other = {.file = &file};
    struct lp_block_header header;
    for (uint64_t at = sizeof(struct lp_file_header); read_header(&other, at, &header) == WHOLE;) {
        at += sizeof header + header.stored_size;
        if (header.check != steps->last_check) continue;
        steps->at = at;
        steps->reader.costly = 0;
        steps->reader.file->fd = fd;
        steps->reader.file->size = size;
        return true;
    }
    return false;
}

void lp_reader_free(struct lp_reader *steps) {
    release(&steps->reader);
    free(steps->reader.excess);
    free(steps);
}
