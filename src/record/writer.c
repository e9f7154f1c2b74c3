#include "src/record/writer.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

#include "src/record/format.h"

#define BLOCK_TARGET (256u << 10)
#define MAX_NUMBERS 9
#define MAX_LINE 200 /* bytes of a source line */
#define MAX_RECORD (16 + 10 * MAX_NUMBERS + LP_MAX_RECORD_TEXT)

/* A segment is this many times larger than the snapshot that opens it, and at least so big. */
#define SEGMENT_FACTOR 8
#define SEGMENT_LEAST (4u << 20)

struct defined_function {
    uint32_t segment, name;
};

struct lp_recorder {
    struct lp_sink snapshot_sink;
    struct lp_model model;
    ZSTD_CCtx *zstd;
    int fd, error;
    uint32_t flags;                 /* of the block being filled */
    struct lp_block_header written; /* the last that is whole in the file */
    uint64_t block_begin, time;
    uint8_t *records, *records_end, *times, *times_end, *stored;
    size_t stored_capacity;
    uint64_t segment_bytes, snapshot_bytes;
    uint32_t segment, renames;
    LP_ARRAY(uint32_t) text_segments, stack_segments; /* where each id was last defined */
    LP_ARRAY(struct defined_function) functions;
    struct lp_map lines; /* the files and lines that this segment has defined */
};

/* Returns how much is left unwritten. */
static size_t write_all(struct lp_recorder *recorder, const void *bytes, size_t size) {
    while (size && recorder->fd >= 0 && !recorder->error) {
        ssize_t written = write(recorder->fd, bytes, size);
        if (written < 0 && errno != EINTR) recorder->error = errno;
        if (written < 0) continue;
        bytes = (const char *)bytes + written;
        size -= (size_t)written;
    }
    return size;
}

/* A full disk has room for nothing new, so the cause goes into the last whole block's header. */
static void note_failure(const struct lp_recorder *recorder, size_t surplus) {
    struct lp_block_header header = recorder->written;
    off_t end = lseek(recorder->fd, 0, SEEK_CUR) - (off_t)surplus;
    header.flags |= (uint32_t)recorder->error << LP_BLOCK_ERROR_SHIFT;
    header.check = lp_block_check(&header);
    if (header.stored_size && ftruncate(recorder->fd, end) == 0)
        (void)!pwrite(recorder->fd, &header, sizeof header,
                      end - (off_t)(header.stored_size + sizeof header));
}

static void store_block(struct lp_recorder *recorder, struct lp_block_header header, size_t size) {
    if (recorder->error || recorder->fd < 0) return;
    size_t left = write_all(recorder, memcpy(recorder->stored, &header, sizeof header), size);
    if (left)
        note_failure(recorder, size - left);
    else
        recorder->written = header;
}

/* Adds a skippable frame to a block of `size` bytes, if it needs one, and returns the new size. */
static size_t pad(uint8_t *block, size_t size, size_t unpacked) {
    size_t least = unpacked / LP_MAX_EXPANSION + 1;
    if (size >= least) return size;
    uint32_t frame[] = {ZSTD_MAGIC_SKIPPABLE_START, (uint32_t)(least - size)};
    memset(mempcpy(block + size, frame, sizeof frame), 0, frame[1]);
    return least + sizeof frame;
}

static void write_block(struct lp_recorder *recorder) {
    struct lp_block_header header = {
        .flags = recorder->flags,
        .records_size = (uint32_t)(recorder->records_end - recorder->records),
        .times_size = (uint32_t)(recorder->times_end - recorder->times),
        .begin = recorder->block_begin,
        .end = recorder->time};
    /* Flushed apart, because the two have nothing in common to compress. */
    ZSTD_outBuffer out = {recorder->stored, recorder->stored_capacity, sizeof header};
    ZSTD_inBuffer records = {recorder->records, header.records_size, 0};
    ZSTD_inBuffer times = {recorder->times, header.times_size, 0};
    ZSTD_CCtx_setPledgedSrcSize(recorder->zstd, records.size + times.size);
    if ((ZSTD_compressStream2(recorder->zstd, &out, &records, ZSTD_e_flush) ||
         ZSTD_compressStream2(recorder->zstd, &out, &times, ZSTD_e_end)) &&
        !recorder->error)
        recorder->error = ENOMEM;
    out.pos = pad(recorder->stored, out.pos, records.size + times.size);
    header.stored_size = (uint32_t)(out.pos - sizeof header);
    header.check = lp_block_check(&header);
    store_block(recorder, header, out.pos);
    recorder->segment_bytes += header.records_size;
    recorder->records_end = recorder->records;
    recorder->times_end = recorder->times;
    recorder->block_begin = recorder->time;
    recorder->flags = 0;
}

static inline uint8_t *put_number(uint8_t *out, uint64_t number) {
    for (; number > 0x7f; number >>= 7) *out++ = (uint8_t)(number | 0x80);
    *out++ = (uint8_t)number;
    return out;
}

static inline bool block_is_full(const struct lp_recorder *recorder) {
    return recorder->records_end >= recorder->records + BLOCK_TARGET ||
           recorder->times_end >= recorder->times + BLOCK_TARGET;
}

/* Returns where the record's numbers go. One byte is left for its size. */
LP_INLINE uint8_t *begin_record(struct lp_recorder *recorder, unsigned kind, uint64_t time) {
    if (block_is_full(recorder)) write_block(recorder);
    time = LP_MAX(time, recorder->time);
    recorder->times_end = put_number(recorder->times_end, time - recorder->time);
    recorder->time = time;
    recorder->records_end[0] = (uint8_t)kind;
    return recorder->records_end + 2;
}

LP_INLINE void end_record(struct lp_recorder *recorder, uint8_t *out, const char *text) {
    uint8_t *body = recorder->records_end + 2;
    size_t size = (size_t)(out - body);
    if (!text) {
        body[-1] = (uint8_t)size;
        recorder->records_end = out;
        return;
    }
    uint8_t numbers[10 * MAX_NUMBERS];
    size_t length = strnlen(text, LP_MAX_RECORD_TEXT - 1);
    memcpy(numbers, body, size);
    out = mempcpy(put_number(body - 1, size + length + 1), numbers, size);
    out = mempcpy(out, text, length);
    *out++ = '\0';
    recorder->records_end = out;
}

static void put_record(struct lp_recorder *recorder, unsigned kind, const uint64_t *numbers,
                       size_t count, const char *text) {
    uint8_t *out = begin_record(recorder, kind, 0);
    for (size_t i = 0; i < count; i++) out = put_number(out, numbers[i]);
    end_record(recorder, out, text);
}

static void define_text(struct lp_recorder *recorder, uint32_t id) {
    uint32_t *segment = LP_AT(recorder->text_segments, id);
    if (!id || *segment == recorder->segment) return;
    *segment = recorder->segment;
    put_record(recorder, LP_DEFINE_TEXT, (uint64_t[]){id}, 1,
               lp_text_of(&recorder->model.names, id));
}

static void define_function(struct lp_recorder *recorder, uint32_t id) {
    const struct lp_function *function = lp_function_of(&recorder->model.names, id);
    struct defined_function *defined = LP_AT(recorder->functions, id);
    if (!id || (defined->segment == recorder->segment && defined->name == function->name)) return;
    *defined = (struct defined_function){recorder->segment, function->name};
    define_text(recorder, function->name);
    define_text(recorder, function->file);
    if (function->source != LP_NO_SOURCE) define_text(recorder, function->source);
    uint64_t numbers[] = {id,
                          function->name,
                          function->file,
                          (uint32_t)function->defined,
                          function->shape,
                          function->origin,
                          function->source,
                          function->variant,
                          function->address};
    put_record(recorder, LP_DEFINE_FUNCTION, numbers, LP_COUNT(numbers), NULL);
}

/* The source around a frame, so that reading needs no source files. */
static void define_lines(struct lp_recorder *recorder, const struct lp_frame *frame) {
    const struct lp_names *names = &recorder->model.names;
    uint32_t file = lp_source_of(lp_function_of(names, frame->function));
    uint32_t first = (uint32_t)LP_MAX(frame->line - LP_CONTEXT_LINES, 1);
    if (frame->line <= 0) return;
    for (uint32_t line = first; line <= (uint32_t)frame->line + LP_CONTEXT_LINES; line++) {
        if (lp_map_get(&recorder->lines, lp_pair(file, line))) continue;
        struct lp_slice found = lp_names_source_line(names, file, line);
        if (!found.text) return;
        char text[MAX_LINE + 1];
        snprintf(text, sizeof text, "%.*s", (int)LP_MIN(found.length, MAX_LINE), found.text);
        put_record(recorder, LP_DEFINE_LINE, (uint64_t[]){file, line}, 2, text);
        lp_map_put(&recorder->lines, lp_pair(file, line), 1);
    }
}

static void define_stack(struct lp_recorder *recorder, uint32_t id) {
    uint32_t missing[LP_MAX_DEPTH];
    size_t count = 0;
    for (; id && *LP_AT(recorder->stack_segments, id) != recorder->segment;
         id = lp_frame_of(&recorder->model.names, id)->caller)
        missing[count++] = id;
    while (count--) {
        const struct lp_frame *frame = lp_frame_of(&recorder->model.names, missing[count]);
        uint64_t numbers[] = {missing[count], frame->caller, frame->function,
                              (uint32_t)frame->line};
        recorder->stack_segments.items[missing[count]] = recorder->segment;
        define_function(recorder, frame->function);
        define_lines(recorder, frame);
        put_record(recorder, LP_DEFINE_STACK, numbers, LP_COUNT(numbers), NULL);
    }
}

/* A function may get its name after it was first defined. */
static void define_renamed(struct lp_recorder *recorder) {
    if (recorder->renames == recorder->model.names.renames) return;
    recorder->renames = recorder->model.names.renames;
    for (uint32_t id = 1; id < recorder->functions.count; id++)
        if (recorder->functions.items[id].segment &&
            recorder->functions.items[id].name != lp_function_of(&recorder->model.names, id)->name)
            define_function(recorder, id);
}

LP_INLINE void put_event(struct lp_recorder *recorder, const struct lp_event *event) {
    unsigned fields = lp_event_fields[event->kind];
    if (event->stack && *LP_AT(recorder->stack_segments, event->stack) != recorder->segment)
        define_stack(recorder, event->stack);
    if (lp_event_has(event->kind, LP_SECOND_STACK)) define_stack(recorder, (uint32_t)event->extra);
    uint8_t *out = begin_record(recorder, event->kind, event->time);
    if (fields & LP_THREAD) out = put_number(out, event->thread);
    if (fields & LP_COROUTINE) out = put_number(out, event->coroutine);
    if (fields & LP_STACK) out = put_number(out, event->stack);
    if (fields & LP_VALUE) out = put_number(out, event->value);
    if (fields & LP_EXTRA) out = put_number(out, event->extra);
    end_record(recorder, out, fields & LP_TEXT ? event->text : NULL);
}

static void put_snapshot_event(struct lp_sink *sink, const struct lp_event *event) {
    put_event((struct lp_recorder *)sink, event);
}

void lp_recorder_cut(struct lp_recorder *recorder) {
    lp_recorder_flush(recorder, 0);
    recorder->segment++;
    lp_map_free(&recorder->lines);
    recorder->segment_bytes = 0;
    recorder->flags = LP_BLOCK_OPENS_SEGMENT;
    lp_model_snapshot(&recorder->model, &recorder->snapshot_sink);
    put_record(recorder, LP_SNAPSHOT_END, NULL, 0, NULL);
    recorder->snapshot_bytes =
        recorder->segment_bytes + (uint64_t)(recorder->records_end - recorder->records);
}

struct lp_recorder *lp_recorder_new(int fd) {
    struct lp_recorder *recorder = lp_alloc(sizeof *recorder);
    size_t records_capacity = BLOCK_TARGET + MAX_RECORD, times_capacity = BLOCK_TARGET + 10;
    recorder->snapshot_sink.put = put_snapshot_event;
    lp_model_init(&recorder->model, LP_WHOLE);
    recorder->fd = fd;
    recorder->records = recorder->records_end = lp_alloc(records_capacity);
    recorder->times = recorder->times_end = lp_alloc(times_capacity);
    recorder->stored_capacity = ZSTD_compressBound(records_capacity + times_capacity) + 1024;
    recorder->stored = lp_alloc(recorder->stored_capacity);
    recorder->zstd = lp_must(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(recorder->zstd, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(recorder->zstd, ZSTD_c_checksumFlag, 1);
    struct lp_file_header header = {.version = LP_FORMAT_VERSION};
    memcpy(header.magic, LP_FORMAT_MAGIC, sizeof header.magic);
    write_all(recorder, &header, sizeof header);
    recorder->segment = 1;
    recorder->flags = LP_BLOCK_OPENS_SEGMENT;
    put_record(recorder, LP_SNAPSHOT_END, NULL, 0, NULL);
    return recorder;
}

struct lp_model *lp_recorder_model(struct lp_recorder *recorder) {
    return &recorder->model;
}

LP_INLINE void cut_if_due(struct lp_recorder *recorder) {
    if (recorder->segment_bytes > SEGMENT_LEAST &&
        recorder->segment_bytes > SEGMENT_FACTOR * recorder->snapshot_bytes)
        lp_recorder_cut(recorder);
}

LP_INLINE void write_event(struct lp_recorder *recorder, const struct lp_event *event) {
    cut_if_due(recorder);
    if (recorder->fd >= 0) put_event(recorder, event);
}

void lp_recorder_put(struct lp_recorder *recorder, const struct lp_event *event) {
    write_event(recorder, event);
    lp_model_apply(&recorder->model, event);
}

void lp_recorder_resume(struct lp_recorder *recorder, uint64_t time, uint32_t thread,
                        uint32_t coroutine) {
    write_event(recorder, &(struct lp_event){time, LP_EVENT_RESUME, thread, coroutine});
    lp_model_resume(&recorder->model, time, thread, coroutine);
}

void lp_recorder_yield(struct lp_recorder *recorder, uint64_t time, uint32_t coroutine,
                       uint32_t stack) {
    write_event(recorder, &(struct lp_event){time, LP_EVENT_YIELD, 0, coroutine, stack});
    lp_model_yield(&recorder->model, time, coroutine, stack);
}

void lp_recorder_slice(struct lp_recorder *recorder, const struct lp_whole_slice *slice) {
    cut_if_due(recorder);
    if (recorder->fd >= 0) {
        put_event(recorder, &(struct lp_event){slice->begin, LP_EVENT_RESUME, slice->thread,
                                               slice->coroutine});
        put_event(recorder, &(struct lp_event){slice->end, LP_EVENT_YIELD, 0, slice->coroutine,
                                               slice->stack});
    }
    lp_model_slice(&recorder->model, slice);
}

void lp_recorder_flush(struct lp_recorder *recorder, uint64_t time) {
    define_renamed(recorder);
    if (time <= recorder->time && recorder->records_end == recorder->records) return;
    recorder->time = LP_MAX(recorder->time, time);
    write_block(recorder);
}

uint64_t lp_recorder_time(const struct lp_recorder *recorder) {
    return LP_MAX(recorder->time, recorder->model.now);
}

int lp_recorder_error(const struct lp_recorder *recorder) {
    return recorder->error;
}

/* The last block repeats the facts of the run, for a reader that stops at a window's end. */
static void write_end(struct lp_recorder *recorder, const struct lp_event *end) {
    lp_run_snapshot(&recorder->model.run, end->time, &recorder->snapshot_sink);
    put_snapshot_event(&recorder->snapshot_sink, end);
    recorder->flags |= LP_BLOCK_LAST;
    write_block(recorder);
}

int lp_recorder_end_copy(struct lp_recorder *recorder, int fd) {
    int own_fd = recorder->fd, own_error = recorder->error;
    struct lp_block_header own_written = recorder->written;
    recorder->written.stored_size = 0;
    recorder->fd = fd;
    write_end(recorder, &(struct lp_event){recorder->time, LP_EVENT_END});
    int error = recorder->error;
    recorder->fd = own_fd;
    recorder->error = own_error;
    recorder->written = own_written;
    return error;
}

int lp_recorder_close(struct lp_recorder *recorder, const struct lp_event *end) {
    lp_recorder_flush(recorder, 0);
    if (end) write_end(recorder, end);
    int error = recorder->error;
    lp_model_free(&recorder->model);
    ZSTD_freeCCtx(recorder->zstd);
    free(recorder->records);
    free(recorder->times);
    free(recorder->stored);
    free(recorder->text_segments.items);
    free(recorder->stack_segments.items);
    free(recorder->functions.items);
    lp_map_free(&recorder->lines);
    free(recorder);
    return error;
}
