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

#include "cli/collect/collector.h"
#include "cli/collect/parts.h"
#include "src/report/report.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/unit.h"

#define THREADS 3
#define START (100 * LP_SECOND)

/* In a word's small number. The word's large one and the stamp are its operands. */
enum action { TICK, SWITCH_THREAD, NEXT_CHUNK, CALL, COUNT, SCRIBBLE, ACTIONS };

struct program {
    struct lp_collector *collector;
    struct lp_pool pool;
    uint32_t thread, chunks[THREADS], chunks_taken; /* indexes */
};

static bool was_condemned;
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

/* Past the pool's size it gives out chunks again, as no library would. */
static uint32_t claim_chunk(struct program *program) {
    uint32_t index = program->chunks_taken++ % program->pool.count;
    program->pool.header->chunks_taken[0] |= UINT64_C(1) << index;
    program->pool.header->chunk_claims++;
    return index;
}

/* The threads have no pid, so they are nobody's that could be read. Two share a process. */
static struct program begin(int fd) {
    made_up_time = START;
    struct lp_collector *collector = lp_collector_alloc();
    collector->intake.timebase = (struct lp_timebase){LP_CLOCK_MONOTONIC, .first_monotonic = START,
                                                      .least_stamp = START, .rate = 1};
    collector->scan.times[1] = UINT64_MAX / 2;
    struct lp_shared_pool *pool =
        lp_must(lp_pool_create(LP_POOL_MIN_CHUNKS, &collector->intake.timebase));
    *LP_APPEND(collector->shared.pools) = pool;
    lp_collector_set_rate(collector, 0);
    lp_collector_count_instructions(collector, true);
    lp_collector_begin(collector, fd, (char *[]){"fuzz", NULL}, 0);
    struct program program = {collector, pool->map};
    for (uint32_t i = 0; i < THREADS; i++) {
        struct lp_slot *slot = &pool->map.slots[i];
        slot->identity = (struct lp_identity){.image = 1 + i / 2, .parent_image = i / 2, START};
        slot->first_chunk = (program.chunks[i] = claim_chunk(&program)) + 1;
        slot->live = lp_identity_seal(&slot->identity);
        pool->map.header->slots_taken[0] |= 1u << i;
        pool->map.header->slot_claims++;
    }
    lp_collector_tick(collector);
    return program;
}

/* Nearly all are possible ones, since the first that is not ends the reading. */
static uint64_t stamp_of(uint64_t value) {
    return value >> 56 == 0xff ? ~value : START + value % LP_STAMP_SLACK;
}

static void count(struct program *program, struct lp_slot *slot, uint64_t place, uint64_t value) {
    if (!slot->count_chunk) slot->count_chunk = claim_chunk(program) + 1;
    uint8_t *counters = program->pool.chunks[(slot->count_chunk - 1) % program->pool.count].data;
    counters[LP_CHUNK_CAPACITY - 1] = LP_SCRATCH_SEAL;
    memcpy(counters + place % LP_CACHE_PLACES * sizeof value, &value, sizeof value);
}

/* Anywhere in the pool's header, the slot after its identity, or the start of the chunk. */
static void scribble(struct program *program, struct lp_slot *slot, struct lp_chunk *chunk,
                     uint64_t place, uint32_t value) {
    size_t after = offsetof(struct lp_slot, first_chunk);
    char *starts[] = {(char *)program->pool.header, (char *)slot + after, (char *)chunk};
    size_t sizes[] = {sizeof *program->pool.header, sizeof *slot - after, 256};
    memcpy(starts[place % 3] + place / 3 * sizeof value % sizes[place % 3], &value, sizeof value);
}

static void act(struct program *program, enum action action, uint64_t operand, uint64_t value) {
    struct lp_slot *slot = &program->pool.slots[program->thread];
    struct lp_chunk *chunk = &program->pool.chunks[program->chunks[program->thread]];
    switch (action) {
    case TICK:
        made_up_time += operand % 256 * LP_MS;
        lp_collector_tick(program->collector);
        break;
    case SWITCH_THREAD: program->thread = operand % THREADS; break;
    case NEXT_CHUNK:
        chunk->next = (program->chunks[program->thread] = claim_chunk(program)) + 1;
        break;
    case CALL:
        slot->call = operand % LP_CALL_COUNT;
        slot->call_stamp = slot->call ? stamp_of(value) : 0;
        break;
    case COUNT: count(program, slot, operand, value); break;
    default: scribble(program, slot, chunk, operand, (uint32_t)value);
    }
}

static size_t record_size(const uint8_t *at, size_t left) {
    struct lp_record record = {0, 0};
    if (left >= sizeof record) memcpy(&record, at, sizeof record);
    bool is_long = lp_word_kind(record.word) == LP_RECORD_LONG;
    return sizeof record + (is_long ? lp_record_padded(lp_word_large(record.word)) : 0);
}

static void write_records(struct program *program, const uint8_t *at, size_t left) {
    for (size_t size; left >= sizeof(struct lp_record); at += size, left -= size) {
        struct lp_chunk *chunk = &program->pool.chunks[program->chunks[program->thread]];
        struct lp_record record;
        memcpy(&record, at, sizeof record);
        size = LP_MIN(record_size(at, left), left);
        if (!lp_word_kind(record.word)) {
            act(program, lp_word_small(record.word) % ACTIONS, lp_word_large(record.word),
                record.stamp);
        } else if (chunk->used + size <= LP_CHUNK_CAPACITY) {
            record.stamp = stamp_of(record.stamp);
            memcpy(memcpy(chunk->data + chunk->used, at, size), &record, sizeof record);
            chunk->used += (uint32_t)size;
        }
    }
}

static void take(const uint8_t *bytes, size_t size) {
    struct lp_recording recording = {.fd = memfd_create("recording", 0)};
    struct program program = begin(recording.fd);
    struct lp_model model;
    write_records(&program, bytes, size);
    lp_collector_tick(program.collector);
    was_condemned = program.collector->unreached.has_damage;
    REQUIRE(lp_collector_finish(program.collector, &(int){0}) == 0);
    made_up_time = 0;
    lp_model_init(&model, LP_WHOLE);
    REQUIRE(!lp_replay(&recording, &model) && model.run.complete);
    lp_model_free(&model);
    REQUIRE(try_report(&recording, LP_WHOLE));
    close(recording.fd);
}

static struct lp_bytes input;

static void put(unsigned kind, unsigned small, uint64_t large) {
    struct lp_record record = {LP_MS + input.count * 20 * LP_US, lp_word(kind, small, large)};
    append(&input, &record, sizeof record);
}

static void put_long(unsigned type, const void *head, size_t size, const char *text,
                     size_t length) {
    put(LP_RECORD_LONG, type, size + length);
    append(&input, head, size);
    append(&input, text, length);
    append(&input, (char[16]){0}, lp_record_padded(size + length) - size - length);
}

/* Static, so that its padding is zeros and the seeds are the same every time. */
#define PUT(type, name, text, ...)                                                                 \
    do {                                                                                           \
        static const struct lp_long_##name head = {__VA_ARGS__};                                   \
        put_long(LP_LONG_##type, &head, sizeof head, text, sizeof(text));                          \
    } while (0)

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

static void put_coroutine(unsigned ending) {
    const uint64_t state = 0x1000;
    PUT(START, start, "", 0x1000, 0x9000, 4);
    put(LP_RECORD_ZONE, 6, lp_zone_word(1, 5));
    PUT(NAME, source, "", 6);
    put(LP_RECORD_YIELD, 5, state);
    put(LP_RECORD_RESUME, 0, state);
    put(LP_RECORD_ZONE_END, 0, lp_zone_word(1, 5));
    put(LP_RECORD_COUNTED, 0, 100);
    put(ending, ending == LP_RECORD_RETURN ? 0 : 5, state);
}

static void put_annotations(void) {
    PUT(COUNT, value, "", 1.5, 6);
    PUT(GAUGE, value, "", 2, 6);
    PUT(THREAD_NAME, source, "", 6);
    PUT(GPU_ZONE, gpu_zone, "frame\0pass", START, START + LP_MS);
    put(LP_RECORD_LONG, LP_LONG_GAME_FRAME, 0);
    PUT(EVENT, event, "line", 0, 0, LP_EVENT_LOG);
    put(LP_RECORD_CAUGHT, 0, 1);
}

static void put_memory(void) {
    PUT(BLOCK, block, "", 0, 0x5000, 0, 64, 4096, 0x9000, 5);
    PUT(BLOCK, block, "", 0x5000, 0x6000, 64, 128, 4096, 0x9000, 4);
    PUT(COLLECTOR, collector, "", START + LP_MS, 900, 300, 0x9000, 70000, 1, 5, LP_CYCLE_AT_ONCE);
    PUT(BLOCK, block, "", 0x6000, 0x6000, 128, 32);
    PUT(BLOCK, block, "", 0, 0x7000, 0, 9000, 9000, 0, 5, LP_BLOCK_EXACT);
    PUT(BLOCK, block, "", 0x7000, .flags = LP_BLOCK_CLOSING);
}

static void sow(void) {
    for (unsigned thread = 0; thread < THREADS; thread++) {
        put(0, SWITCH_THREAD, thread);
        put_names();
        put_coroutine((unsigned[]){LP_RECORD_YIELD, LP_RECORD_RETURN, LP_RECORD_FAIL}[thread]);
        PUT(TARGET, source, "/file", 7);
        PUT(WAIT, wait, "", START + LP_MS, 5, 7, 1);
        put(0, TICK, 70);
        put(0, NEXT_CHUNK, 0);
        put_annotations();
        put_memory();
        put(0, COUNT, 5);
        put(0, CALL, thread);
        PUT(NOTICE, notice, "", LP_NOTICE_LAYOUT);
        PUT(LOST, lost, "", START);
        PUT(EVENT, event, "socket", START, 0, LP_EVENT_MODULE);
        put(LP_RECORD_REFUSED, 0, 0x1000);
        for (unsigned news = 0; news < LP_STATE_NEWS; news++)
            put(LP_RECORD_STATE, news, news % 3 ? 0x1000 : 0x9000);
        for (unsigned step = 1; step <= 4; step++) put(LP_RECORD_DEPTH, 5, step % 2);
        put(LP_RECORD_POLL, 5, LP_CALL_select);
        PUT(EXIT, exit, "name", {2 * LP_MS});
        take(input.items, input.count);
        REQUIRE(!was_condemned); /* or nothing after the first record would be tried */
        add_seed(input.items, input.count);
    }
}

/* A short record or an action, with the addresses and places of the seeds. */
static void make_record(struct lp_bytes *out, uint64_t *seed) {
    static const uint64_t larges[] = {0, 1, 2, 3, 70, 0x501, 0x402, 0x1000, 0x1000, 0x2000, 0x9000};
    unsigned kind = random_below(seed, 16), small = random_below(seed, 7);
    uint64_t large = larges[random_below(seed, LP_COUNT(larges))];
    struct lp_record record = {random_below(seed, 100 * LP_MS),
                               lp_word(kind == LP_RECORD_LONG ? 0 : kind, small, large)};
    append(out, &record, sizeof record);
}

const struct target chunks_target = {"chunks", take, sow, 0, record_size, make_record};
