/* chunks.c: what a program writes into the shared memory, through the collector's ticks into a
 * recording, which must then open whole.
 *
 * The input is records (src/wire/records.h), which go to one thread's chunks. One of kind 0 is
 * an action instead. The clock is made up, and no file or process that an input names is looked at.
 */
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/collect/internal.h"
#include "src/report/report.h"
#include "src/view/sheet.h"
#include "tests/fuzz/fuzz.h"

#define THREADS 3
#define START (100 * LP_SECOND)

/* In a word's small number. The word's large one and the stamp are its operands. */
enum action { TICK, SWITCH_THREAD, NEXT_CHUNK, SCRIBBLE_ON_SLOT, SCRIBBLE_ON_CHUNK, ACTIONS };

struct program {
    struct lp_collector *collector;
    struct lp_pool pool;
    uint32_t thread, chunks[THREADS], chunks_taken; /* indexes */
};

static uint64_t made_up_time; /* 0 outside the collector */

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __real_stat(const char *path, struct stat *info);
int __wrap_stat(const char *path, struct stat *info);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
    if (!made_up_time) return __real_clock_gettime(clock, time);
    made_up_time += 50 * LP_US;
    *time = (struct timespec){(time_t)(made_up_time / LP_SECOND), (long)(made_up_time % LP_SECOND)};
    return 0;
}

int __wrap_stat(const char *path, struct stat *info) {
    if (!made_up_time) return __real_stat(path, info);
    errno = ENOENT;
    return -1;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* The threads have no pid, so they are nobody's that could be read. Two share a process. */
static struct program begin(int fd) {
    made_up_time = START;
    struct lp_collector *collector = lp_collector_alloc();
    collector->timebase = (struct lp_timebase){LP_CLOCK_MONOTONIC, .rate = 1};
    collector->scan_times[1] = UINT64_MAX / 2;
    struct lp_shared_pool *pool = lp_must(lp_pool_create(LP_POOL_MIN_CHUNKS, &collector->timebase));
    *LP_APPEND(collector->pools) = pool;
    lp_collector_set_rate(collector, 0);
    lp_collector_count_instructions(collector, true);
    lp_collector_begin(collector, fd, (char *[]){"fuzz", NULL}, 0);
    struct program program = {collector, pool->map, .chunks_taken = THREADS};
    for (uint32_t i = 0; i < THREADS; i++) {
        struct lp_slot *slot = &pool->map.slots[i];
        slot->identity = (struct lp_identity){.image = 1 + i / 2, .parent_image = i / 2, START};
        slot->first_chunk = (program.chunks[i] = i) + 1;
        slot->live = 1;
        pool->map.header->slots_taken[0] |= 1u << i;
    }
    lp_collector_tick(collector);
    return program;
}

static void scribble(void *place, size_t size, uint64_t offset, uint64_t value) {
    memcpy((char *)place + offset % (size / 8) * 8, &value, sizeof value);
}

static void act(struct program *program, enum action action, uint64_t operand, uint64_t value) {
    struct lp_slot *slot = &program->pool.slots[program->thread];
    struct lp_chunk *chunk = &program->pool.chunks[program->chunks[program->thread]];
    size_t claim = offsetof(struct lp_slot, first_chunk) & ~(size_t)7;
    if (action == TICK) {
        made_up_time += operand % 256 * LP_MS;
        lp_collector_tick(program->collector);
    }
    if (action == SWITCH_THREAD) program->thread = operand % THREADS;
    if (action == NEXT_CHUNK && program->chunks_taken < program->pool.count)
        chunk->next = (program->chunks[program->thread] = program->chunks_taken++) + 1;
    if (action == SCRIBBLE_ON_SLOT)
        scribble((char *)slot + claim, sizeof *slot - claim, operand, value);
    if (action == SCRIBBLE_ON_CHUNK) scribble(chunk, sizeof *chunk, operand, value);
}

static void write_records(struct program *program, const uint8_t *at, const uint8_t *end) {
    for (struct lp_record record; end - at >= (ptrdiff_t)sizeof record;) {
        struct lp_chunk *chunk = &program->pool.chunks[program->chunks[program->thread]];
        memcpy(&record, at, sizeof record);
        unsigned kind = lp_word_kind(record.word);
        uint64_t large = lp_word_large(record.word);
        size_t size = sizeof record + (kind == LP_RECORD_LONG ? lp_record_padded(large) : 0);
        size = LP_MIN(size, (size_t)(end - at));
        if (!kind) {
            act(program, lp_word_small(record.word) % ACTIONS, large, record.stamp);
        } else if (chunk->used + size <= LP_CHUNK_CAPACITY) {
            memcpy(chunk->data + chunk->used, at, size);
            chunk->used += (uint32_t)size;
        }
        at += size;
    }
}

static void take(const uint8_t *bytes, size_t size) {
    struct lp_recording recording = {.fd = memfd_create("recording", 0)};
    struct program program = begin(recording.fd);
    struct lp_model model;
    write_records(&program, bytes, bytes + size);
    REQUIRE(lp_collector_finish(program.collector, &(int){0}) == 0);
    made_up_time = 0;
    lp_model_init(&model, LP_WHOLE);
    REQUIRE(!lp_replay(&recording, &model) && model.run.complete);
    lp_model_free(&model);
    REQUIRE(try_report(&recording, LP_WHOLE));
    close(recording.fd);
}

static struct lp_bytes seed;

static void put(unsigned kind, unsigned small, uint64_t large) {
    struct lp_record record = {START + LP_MS + seed.count * 20 * LP_US,
                               lp_word(kind, small, large)};
    memcpy(LP_AT(seed, seed.count + sizeof record - 1) + 1 - sizeof record, &record, sizeof record);
}

static void put_long(unsigned type, const void *head, size_t size, const char *text,
                     size_t length) {
    put(LP_RECORD_LONG, type, size + length);
    size_t start = seed.count;
    LP_AT(seed, start + lp_record_padded(size + length) - 1);
    memcpy(mempcpy(seed.items + start, head, size), text, length);
}

#define PUT(type, name, text, ...)                                                                 \
    put_long(LP_LONG_##type, &(struct lp_long_##name){__VA_ARGS__}, sizeof(struct lp_long_##name), \
             text, sizeof(text))

static void put_names(void) {
    PUT(RUNTIME, runtime, "Lua 5.4.6\0lua\0", 0, 0, LP_LUA_54, 6, LP_ROUTE_PATCHED);
    PUT(SOURCE, source, "local function body()\npcall(step)\nend", 1);
    PUT(FUNCTION, function, "", 2, 1, 1);
    PUT(FUNCTION, function, "pcall", 3);
    PUT(LABEL, source, "draw", 6);
    put(LP_RECORD_LONG, LP_LONG_STACK_BEGIN, 0);
    PUT(FRAME, frame, "", 2, 2);
    PUT(STACK_END, stack_end, "", 4);
    PUT(FRAME, frame, "step", 2, 1);
    PUT(FRAME, frame, "pcall", 3);
    PUT(STACK_END, stack_end, "", 5, 4, 1);
}

static void put_coroutine(uint64_t state, unsigned ending) {
    PUT(START, start, "", state, 0x9000, 4);
    put(LP_RECORD_ZONE, 6, lp_zone_word(1, 5));
    PUT(NAME, source, "", 6);
    put(LP_RECORD_YIELD, 5, state);
    put(LP_RECORD_RESUME, 0, state);
    put(LP_RECORD_ZONE_END, 0, lp_zone_word(1, 5));
    put(LP_RECORD_COUNTED, 0, 100);
    put(ending, 5, state);
}

static void put_marks(void) {
    PUT(COUNT, value, "", 1.5, 6);
    PUT(GAUGE, value, "", 2, 6);
    PUT(THREAD_NAME, source, "", 6);
    PUT(GPU_ZONE, gpu_zone, "frame\0pass", START, START + LP_MS);
    put(LP_RECORD_LONG, LP_LONG_FRAME_MARK, 0);
    put_long(LP_LONG_LOG, "", 0, "line", 5);
    put(LP_RECORD_CAUGHT, 0, 1);
}

static void sow(void) {
    for (unsigned thread = 0; thread < THREADS; thread++) {
        put(0, SWITCH_THREAD, thread);
        put_names();
        put_coroutine(0x1000, LP_RECORD_YIELD + thread);
        PUT(WAIT, wait, "/file", START + LP_MS, {LP_MS, 1, 1}, 1, 5);
        put(0, TICK, 70);
        put(0, NEXT_CHUNK, 0);
        put_marks();
        put(0, SCRIBBLE_ON_SLOT, 2 + thread);
        PUT(NOTICE, notice, "", thread);
        PUT(LOST, lost, "", START);
        for (unsigned kind = LP_RECORD_REFUSED; kind <= LP_RECORD_CENSUS_END; kind++)
            put(kind, 0, kind % 3 == 2 ? 0x9000 : 0x1000);
        PUT(EXIT, exit, "name", {2 * LP_MS});
        add_seed(seed.items, seed.count);
    }
}

const struct target chunks_target = {"chunks", take, sow};
