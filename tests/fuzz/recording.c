/* recording.c: the records of a recording, through every command that reads one.
 *
 * An input is wrapped in good headers and zstd frames here, or hardly any would get past them. Each
 * record has its time beside it, so that a mutation moves both:
 *
 *   input  = choices:u8, window:u8, { record }
 *   record = kind:u8, size:u8, step:u8, fields
 */
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "src/record/writer.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/forge.h"
#include "tests/unit/unit.h"

#define MS UINT64_C(1000000)

enum { NEXT_BLOCK = 254, NEXT_SEGMENT }; /* in a kind's place */
enum { IS_CUT_OFF = 8, IS_SMALL = 16, COMMAND_SHIFT = 5 };

struct block {
    struct lp_block_header header;
    struct lp_bytes records, times;
};

/* From nothing to years. */
static uint64_t step_of(uint8_t code) {
    return (uint64_t)(code & 3) << (code >> 2);
}

static void end_block(struct lp_recording *file, struct block *block, uint32_t next_flags) {
    block->header.records_size = (uint32_t)block->records.count;
    block->header.times_size = (uint32_t)block->times.count;
    append(&block->records, block->times.items, block->times.count);
    forge_block(file, block->header, block->records.items);
    block->header =
        (struct lp_block_header){next_flags, .begin = block->header.end, .end = block->header.end};
    block->records.count = block->times.count = 0;
}

static struct lp_recording wrap(const uint8_t *at, const uint8_t *end, bool is_cut_off) {
    struct lp_recording file = forge_file();
    struct block block = {{LP_BLOCK_OPENS_SEGMENT}};
    while (end - at >= 3) {
        size_t size = LP_MIN(at[1], (size_t)(end - at - 3));
        block.header.end += step_of(at[2]);
        if (at[0] >= NEXT_BLOCK) {
            end_block(&file, &block, at[0] == NEXT_SEGMENT ? LP_BLOCK_OPENS_SEGMENT : 0);
        } else {
            *LP_APPEND(block.records) = at[0];
            lp_put_number(&block.records, at[1]);
            append(&block.records, at + 3, size);
            lp_put_number(&block.times, step_of(at[2]));
        }
        at += 3 + size;
    }
    if (!is_cut_off) block.header.flags |= LP_BLOCK_LAST;
    end_block(&file, &block, 0);
    free(block.records.items);
    free(block.times.items);
    return file;
}

static void take(const uint8_t *bytes, size_t size) {
    if (size < 2) return;
    unsigned choices = bytes[0];
    struct lp_window window = LP_WHOLE;
    struct lp_recording file = wrap(bytes + 2, bytes + size, choices & IS_CUT_OFF);
    if (bytes[1]) window.begin = 40 * MS * (bytes[1] & 15);
    if (bytes[1] >> 4) window.end = window.begin + 40 * MS * (bytes[1] >> 4);
    if (try_report(&file, window)) switch (choices >> COMMAND_SHIFT & 3) {
        case 0: try_exports(&file, window, choices & 7); break;
        case 1: try_sheet(&file, window, choices & IS_SMALL); break;
        case 2: try_budget(&file, NULL); break;
        default: try_comparison(&file, window, choices & 1);
        }
    close(file.fd);
}

static uint32_t add_frame(struct lp_names *names, uint32_t caller, const char *name,
                          const char *file, enum lp_origin origin) {
    struct lp_function function = {lp_names_text(names, name), lp_names_text(names, file),
                                   origin < LP_FROM_C, 0, origin};
    static const char source[] = "local function serve()\n  wait()\nend\n";
    if (origin == LP_FROM_FILE) lp_names_add_source(names, function.file, source, strlen(source));
    return lp_names_stack(names, caller, lp_names_function(names, function), 2);
}

/* An event loop that resumes a coroutine, which stalls it. */
static void put_turn(struct lp_recorder *recorder, uint32_t id) {
    struct lp_names *names = &lp_recorder_model(recorder)->names;
    uint32_t body = add_frame(names, 0, "serve", "app.lua", LP_FROM_FILE);
    uint32_t loop = add_frame(names, 0, "", "=lib", LP_FROM_CHUNK);
    uint32_t call = add_frame(names, body, "read", "[C]", LP_FROM_C);
    uint32_t zone = add_frame(names, 0, "draw", "", LP_FROM_NOWHERE);
    const struct lp_event events[] = {
        {0, LP_EVENT_WAIT, 1, 0, loop, LP_KIND_EPOLL, .text = "epoll_wait\n"},
        {0, LP_EVENT_CPU, 1, .value = LP_CPU_ASLEEP},
        {9, LP_EVENT_CPU, 1},
        {0, LP_EVENT_WAIT_END, 1},
        {0, LP_EVENT_COROUTINE, 0, id, body, 7, id},
        {0, LP_EVENT_RESUME, 1, id},
        {0, LP_EVENT_ZONE, 1, id, zone},
        {1, LP_EVENT_COROUTINE_NAME, 0, id, zone},
        {9, LP_EVENT_SAMPLE, 1, id, call},
        {0, LP_EVENT_STACK_INSTRUCTIONS, .stack = call, .value = 900},
        {0, LP_EVENT_THREAD_INSTRUCTIONS, 1, .value = 900},
        {0, LP_EVENT_WAIT, 1, 0, call, LP_KIND_IO, .text = "read\n/file"},
        {0, LP_EVENT_CPU, 1, .value = LP_CPU_ASLEEP},
        {150, LP_EVENT_CPU, 1},
        {0, LP_EVENT_WAIT_END, 1},
        {0, LP_EVENT_LOG, 1, id, .text = "done"},
        {1, LP_EVENT_ZONE_END, 1, id},
        {1, LP_EVENT_YIELD, 0, id, call},
        {0, id == 2 ? LP_EVENT_COROUTINE_END : LP_EVENT_HELD, 0, id, .value = LP_FATE_FAILED},
        {0, LP_EVENT_GPU_ZONE, 1, 0, zone, 2 * MS, MS},
        {0, LP_EVENT_GAUGE, .stack = zone, .value = lp_gauge_bits(id)},
        {0, LP_EVENT_COUNTER, .value = 4096, .text = "Lua heap 7/1"},
        {1, LP_EVENT_GAME_FRAME, 1, .value = 170 * MS},
    };
    for (size_t i = 0; i < LP_COUNT(events); i++) {
        struct lp_event event = events[i];
        event.time = lp_recorder_time(recorder) + event.time * MS;
        lp_recorder_put(recorder, &event);
    }
}

struct lp_recording sample_recording(void) {
    static const struct lp_event start[] = {
        {0, LP_EVENT_BEGIN, .value = 1, .text = "host"},
        {0, LP_EVENT_ARGUMENT, .text = "lua"},
        {0, LP_EVENT_SAMPLING, .value = 99},
        {0, LP_EVENT_RUNTIME, .value = 7, .extra = LP_ROUTE_PATCHED, .text = "Lua 5.4\nlua"},
        {0, LP_EVENT_WARNING, .text = "Beware."},
        {0, LP_EVENT_THREAD, 1, .value = 7, .extra = 7},
        {0, LP_EVENT_THREAD, 2, .value = 7, .extra = 8},
        {0, LP_EVENT_GAP, 2, .value = 1},
        {0, LP_EVENT_LOST},
        {0, LP_EVENT_LOOP, 1, .value = LP_LOOP_POLLS},
        {0, LP_EVENT_STALL_LIMIT, .value = 50 * MS},
    };
    struct lp_recording file = {.fd = memfd_create("recording", 0)};
    struct lp_recorder *recorder = lp_recorder_new(file.fd);
    for (size_t i = 0; i < LP_COUNT(start); i++) lp_recorder_put(recorder, &start[i]);
    for (uint32_t id = 1; id <= 3; id++) {
        put_turn(recorder, id);
        if (id == 2) lp_recorder_cut(recorder);
    }
    struct lp_event end = {lp_recorder_time(recorder), LP_EVENT_END, .value = 1};
    REQUIRE(lp_recorder_close(recorder, &end) == 0);
    return file;
}

/* The code of the longest step that is no longer than the next of `*times`. */
static uint8_t take_step(const uint8_t **times) {
    uint64_t step = 0;
    unsigned shift = 0;
    for (; **times & 0x80; shift += 7) step |= (uint64_t)(*(*times)++ & 0x7f) << shift;
    step |= (uint64_t) * (*times)++ << shift;
    for (shift = 0; step > 3; step >>= 1) shift++;
    return (uint8_t)(shift << 2 | step);
}

/* The reverse of `wrap`, for small blocks of short records. */
static void unwrap(int fd, struct lp_bytes *input) {
    struct lp_block_header header;
    uint8_t stored[4096], raw[4096];
    lseek(fd, sizeof(struct lp_file_header), SEEK_SET);
    for (int blocks = 0; read(fd, &header, sizeof header) > 0; blocks++) {
        REQUIRE(header.stored_size <= sizeof stored && read(fd, stored, header.stored_size) > 0);
        REQUIRE(!ZSTD_isError(ZSTD_decompress(raw, sizeof raw, stored, header.stored_size)));
        uint8_t next = header.flags & LP_BLOCK_OPENS_SEGMENT ? NEXT_SEGMENT : NEXT_BLOCK;
        if (blocks) append(input, (uint8_t[]){next, 0, 0}, 3);
        const uint8_t *times = raw + header.records_size;
        for (const uint8_t *at = raw; at < raw + header.records_size; at += 2 + at[1]) {
            append(input, (uint8_t[]){at[0], at[1], take_step(&times)}, 3);
            append(input, at + 2, at[1]);
        }
    }
}

static void sow(void) {
    struct lp_recording file = sample_recording();
    struct lp_bytes input = {0};
    append(&input, (uint8_t[]){0, 0}, 2);
    unwrap(file.fd, &input);
    for (unsigned variant = 0; variant < 16; variant++) {
        if (variant == 8) append(&input, (uint8_t[]){LP_EVENT_COUNTING, 1, 0, 0}, 4);
        input.items[0] = (uint8_t)(variant % 4 << COMMAND_SHIFT | variant / 4 * 9);
        input.items[1] = variant & 4 ? 0x82 : 0;
        add_seed(input.items, input.count);
    }
    free(input.items);
    close(file.fd);
}

static size_t record_size(const uint8_t *record, size_t left) {
    return left < 3 ? 3 : 3u + record[1];
}

/* Its ids are mostly those of the seeds, and its other numbers near a power of two. */
static void make_record(struct lp_bytes *out, uint64_t *seed) {
    static const uint8_t fields[] = {LP_THREAD, LP_COROUTINE, LP_STACK,
                                     LP_VALUE,  LP_EXTRA,     LP_TEXT};
    unsigned kind = random_below(seed, LP_EVENT_COUNT + 5);
    unsigned has = kind < LP_EVENT_COUNT ? lp_event_fields[kind] : ~0u;
    if (kind >= LP_EVENT_COUNT) kind += LP_DEFINE_TEXT - LP_EVENT_COUNT;
    append(out, (uint8_t[]){(uint8_t)kind, 0, (uint8_t)random_below(seed, 128)}, 3);
    for (size_t i = 0; i < LP_COUNT(fields); i++) {
        bool is_large = !random_below(seed, fields[i] < LP_VALUE ? 16 : 2);
        uint64_t large = (UINT64_C(2) << (random_below(seed, 64) | 7 * random_below(seed, 2))) -
                         random_below(seed, 2);
        if (has & fields[i]) lp_put_number(out, is_large ? large : random_below(seed, 3 + i));
    }
    if (has & LP_TEXT) *LP_APPEND(*out) = 0;
    out->items[1] = (uint8_t)(out->count - 3);
}

const struct target recording_target = {"recording", take, sow, 2, record_size, make_record};
