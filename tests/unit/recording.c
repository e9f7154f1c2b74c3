#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "src/record/writer.h"
#include "tests/unit/forge.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

struct bytes {
    uint8_t *items;
    size_t count, capacity;
};

static struct bytes bytes_of(struct lp_recording recording) {
    size_t size = (size_t)lseek(recording.fd, 0, SEEK_END);
    struct bytes file = {lp_alloc(size), size, size};
    ck_assert_int_eq(pread(recording.fd, file.items, size, 0), size);
    close(recording.fd);
    return file;
}

static struct bytes record(struct story story, size_t cut_every) {
    return bytes_of(story_record(story, cut_every));
}

/* Returns NULL if the file is refused, and then `problem`, if given, must be in the reason. */
static struct tally *replay(struct bytes file, struct lp_window window, const char *problem) {
    struct lp_recording recording = {.fd = memfd_create("recording", 0)};
    EXPECT(write(recording.fd, file.items, file.count) == (ssize_t)file.count, "cannot write");
    struct tally *tally = tally_new(window);
    char *reason = lp_replay(&recording, &tally->model);
    close(recording.fd);
    if (!reason) return tally;
    EXPECT(!problem || strstr(reason, problem), "refused because %s", reason);
    free(reason);
    tally_free(tally);
    return NULL;
}

static void expect_story(struct tally *actual, struct story story, struct lp_window window) {
    ck_assert_ptr_nonnull(actual);
    struct tally *expected = story_play(story, window);
    tally_expect_equal(actual, expected);
    tally_free(expected);
    tally_free(actual);
}

static size_t block_after(struct bytes file, size_t at, struct lp_block_header *header) {
    memcpy(header, file.items + at, sizeof *header);
    return at + sizeof *header + header->stored_size;
}

/* The last has so many events that the recorder starts blocks and segments by itself. */
static const struct {
    size_t events, cut_every;
} sizes[] = {{20, 0}, {3000, 0}, {300, 1}, {3000, 70}, {1000000, 0}};

TEST_EACH(events_survive_the_round_trip, LP_COUNT(sizes)) {
    struct story story = story_random((uint64_t)_i, sizes[_i].events);
    struct bytes file = record(story, sizes[_i].cut_every);
    expect_story(replay(file, LP_WHOLE, NULL), story, LP_WHOLE);
    free(file.items);
    free(story.items);
}

TEST(facts_reach_a_reader_of_any_window) {
    struct story story = STORY(100, THREAD(0, 1), EVENT(1, SCHEDULER, .value = LP_SCHEDULER_PERF),
                               CPU(30, 1, ASLEEP), CPU(70, 1, RUNNING),
                               EVENT(80, RUNTIME, .value = 9, .text = "Lua 5.4.4\n/bin/lua"),
                               EVENT(90, WARNING, .text = "late news"));
    struct bytes file = record(story, 1);
    struct tally *tally = replay(file, (struct lp_window){40, 50}, NULL);
    const struct lp_run *run = &tally->model.run;
    ck_assert(run->complete && run->has_status && run->wait_status == 0);
    ck_assert_uint_eq(run->wall_start, STORY_WALL_START);
    ck_assert_str_eq(run->host, "host");
    ck_assert_int_eq(run->scheduler, LP_SCHEDULER_PERF);
    ck_assert(run->command.count == 2 && run->runtimes.count == 1 && run->warnings.count == 1);
    ck_assert_str_eq(run->command.items[1], "app.lua");
    ck_assert_str_eq(run->runtimes.items[0].version, "Lua 5.4.4");
    ck_assert_str_eq(run->runtimes.items[0].file, "/bin/lua");
    ck_assert_str_eq(run->warnings.items[0], "late news");
    tally_free(tally);
    ck_assert_ptr_null(replay(file, (struct lp_window){100, 200}, "only 100 ns long"));
    free(file.items);
    free(story.items);
}

/* Each round drops one more block from the front, as a flight recorder does. Time then counts from
 * the first that is left. */
TEST_EACH(segment_alone_gives_the_same_window, 4) {
    struct story story = story_random((uint64_t)_i, 2000);
    struct bytes file = record(story, 100);
    size_t first = sizeof(struct lp_file_header), segments = 0;
    struct lp_block_header header;
    while (file.count > first) {
        size_t next = block_after(file, first, &header);
        struct lp_window window = {header.begin + 1, header.begin + 50000};
        if (header.flags & LP_BLOCK_OPENS_SEGMENT && ++segments) {
            struct tally *rest = replay(file, (struct lp_window){1, 50000}, NULL);
            ck_assert(!rest || rest->model.run.wall_start == STORY_WALL_START + header.begin);
            expect_story(rest, story, window);
        }
        memmove(file.items + first, file.items + next, file.count - next);
        file.count -= next - first;
    }
    ck_assert_uint_eq(segments, 21);
    free(file.items);
    free(story.items);
}

/* What is read must be the truth as far as the last whole block, and say that it is not all. */
static void expect_start_of(struct tally *tally, struct story story, uint64_t end,
                            const char *warning) {
    ck_assert_ptr_nonnull(tally);
    ck_assert(!tally->model.run.complete);
    ck_assert_uint_eq(tally->model.run.warnings.count, 1);
    ck_assert_ptr_nonnull(strstr(tally->model.run.warnings.items[0], warning));
    ck_assert_uint_eq(tally->model.window.end, end);
    story.end = end;
    while (story.items[story.count - 1].time > end) story.count--;
    expect_story(tally, story, LP_WHOLE);
}

/* No two events are at one time, so that a block's end tells which ones it holds. */
static struct story spaced_story(void) {
    struct story story = story_random(1, 150);
    for (size_t i = 0; i < story.count; i++) story.items[i].time += i;
    story.end += story.count;
    return story;
}

TEST(file_cut_off_anywhere_is_read_as_far_as_it_is_whole) {
    struct story story = spaced_story();
    struct bytes file = record(story, 40), part = file;
    struct lp_block_header whole, coming;
    size_t next = block_after(file, sizeof(struct lp_file_header), &coming);
    for (part.count = 0; part.count < next; part.count++)
        ck_assert_ptr_null(replay(part, LP_WHOLE, NULL));
    while (next < file.count) {
        whole = coming;
        for (next = block_after(file, next, &coming); part.count < next; part.count++)
            expect_start_of(replay(part, LP_WHOLE, NULL), story, whole.end, "cut off");
    }
    free(file.items);
    free(story.items);
}

/* A few bits of a zstd frame mean nothing, and changing them does no harm. */
TEST(damaged_byte_is_noticed_or_harmless) {
    struct story story = spaced_story();
    struct bytes file = record(story, 40);
    struct lp_block_header whole = {0}, coming = {0};
    for (size_t at = 0, next = sizeof(struct lp_file_header); at < file.count; at++) {
        if (at == next) {
            whole = coming;
            next = block_after(file, at, &coming);
        }
        file.items[at] ^= 1 << at % 8;
        struct tally *tally = replay(file, LP_WHOLE, NULL);
        file.items[at] ^= 1 << at % 8;
        if (tally && tally->model.run.complete)
            expect_story(tally, story, LP_WHOLE);
        else if (whole.end)
            expect_start_of(tally, story, whole.end, "damaged");
        else
            ck_assert_ptr_null(tally);
    }
    free(file.items);
    free(story.items);
}

TEST_EACH(a_window_in_the_lost_part_is_told_where_the_recording_ends, 2) {
    struct story story = spaced_story();
    struct bytes file = record(story, 40);
    struct lp_block_header header;
    size_t segment = 0;
    for (size_t at = sizeof(struct lp_file_header), next; at < file.count; at = next) {
        next = block_after(file, at, &header);
        if (header.flags & LP_BLOCK_OPENS_SEGMENT) segment = at;
    }
    size_t end = block_after(file, segment, &header);
    file.items[end - 1] ^= 1;
    if (_i) file.count = end - 1;
    struct lp_window window = {header.begin + 1, UINT64_MAX};
    ck_assert_ptr_null(replay(file, window, _i ? "is cut off after" : "is damaged after"));
    free(file.items);
    free(story.items);
}

/* If each line were sought from the file's start, this would take many minutes. */
TEST(lines_are_kept_from_anywhere_in_a_huge_source) {
    enum { LINES = 1000001, STEP = 25 };
    static const char *const ends[] = {"\n", "\r\n", "\r", "\n\r", "\n"};
    char *source = lp_alloc((size_t)LINES * 10), *end = source;
    for (int line = 1; line <= LINES; line++) end += sprintf(end, "%d%s", line, ends[line % 5]);
    struct lp_recording file = {.fd = memfd_create("recording", 0)};
    struct lp_recorder *recorder = lp_recorder_new(file.fd);
    struct lp_names *names = &lp_recorder_model(recorder)->names;
    uint32_t text = lp_names_text(names, "huge.lua");
    uint32_t function = lp_names_function(names, (struct lp_function){.file = text});
    lp_names_add_source(names, text, source, (size_t)(end - source));
    for (int32_t line = 1; line <= LINES; line += STEP)
        lp_recorder_yield(recorder, 0, 1, lp_names_stack(names, 0, function, line));
    ck_assert_int_eq(lp_recorder_close(recorder, NULL), 0);
    struct lp_model model;
    lp_model_init(&model, LP_WHOLE);
    ck_assert_pstr_eq(lp_replay(&file, &model), NULL);
    for (uint32_t line = 1; line <= LINES + STEP; line++) {
        const char *kept = lp_line_of(&model.names, text, line);
        bool is_near =
            line <= LINES && (line - 1 + LP_CONTEXT_LINES) % STEP <= 2 * LP_CONTEXT_LINES;
        EXPECT(is_near ? kept && strtoul(kept, NULL, 10) == line : !kept, "line %u", line);
    }
    lp_model_free(&model);
    close(file.fd);
    free(source);
}

TEST(each_text_of_a_file_keeps_its_own_lines) {
    static const char *const lines[] = {"first()", "second()", NULL};
    struct lp_recording file = {.fd = memfd_create("recording", 0)};
    struct lp_recorder *recorder = lp_recorder_new(file.fd);
    struct lp_names *names = &lp_recorder_model(recorder)->names;
    uint32_t path = lp_names_text(names, "a.lua"), later = lp_names_text(names, "@2");
    uint32_t sources[] = {0, later, LP_NO_SOURCE};
    ck_assert(lp_names_add_source(names, path, lines[0], strlen(lines[0])));
    ck_assert(!lp_names_add_source(names, path, lines[1], strlen(lines[1])));
    ck_assert(lp_names_add_source(names, later, lines[1], strlen(lines[1])));
    for (size_t i = 0; i < LP_COUNT(sources); i++) {
        struct lp_function function = {.file = path, .source = sources[i]};
        lp_recorder_yield(recorder, 0, 1,
                          lp_names_stack(names, 0, lp_names_function(names, function), 1));
    }
    ck_assert_int_eq(lp_recorder_close(recorder, NULL), 0);
    struct lp_model model;
    lp_model_init(&model, LP_WHOLE);
    ck_assert_pstr_eq(lp_replay(&file, &model), NULL);
    for (uint32_t i = 0; i < LP_COUNT(sources); i++) {
        uint32_t source = lp_source_of(lp_function_of(&model.names, i + 1));
        ck_assert_pstr_eq(lp_line_of(&model.names, source, 1), lines[i]);
    }
    lp_model_free(&model);
    close(file.fd);
}

/* A file of one block with good checksums, which ends at time 100. */
static struct bytes forge(const uint8_t *raw, size_t records_size, size_t times_size) {
    struct lp_recording file = forge_file();
    forge_block(&file,
                (struct lp_block_header){LP_BLOCK_OPENS_SEGMENT | LP_BLOCK_LAST, 0,
                                         (uint32_t)records_size, (uint32_t)times_size, 0, 100},
                raw);
    return bytes_of(file);
}

TEST(unknown_kinds_and_added_fields_are_skipped) {
    // clang-format off
    static const uint8_t raw[] = {
        LP_SNAPSHOT_END,    0,
        LP_EVENT_THREAD,    3, 1, STORY_PID, 1,
        LP_EVENT_COUNT,     2, LP_EVENT_THREAD_END, 1,
        255,                3, 0xff, 0xff, 0xff,
        LP_EVENT_CPU,       4, 1, LP_CPU_ASLEEP, 9, 9,
        0, 0, 10, 20, 30, /* the time steps */
    };
    // clang-format on
    struct story story = STORY(100, THREAD(0, 1), CPU(60, 1, ASLEEP));
    struct bytes file = forge(raw, sizeof raw - 5, 5);
    expect_story(replay(file, LP_WHOLE, NULL), story, LP_WHOLE);
    free(file.items);
    free(story.items);
}

static size_t add_random_record(uint64_t *seed, uint8_t *out) {
    uint32_t size = random_below(seed, 7);
    out[0] = random_below(seed, 8) ? random_below(seed, LP_EVENT_COUNT)
                                   : LP_DEFINE_TEXT + random_below(seed, 5);
    out[1] = size;
    for (uint32_t i = 0; i < size; i++) out[2 + i] = random_below(seed, 2 + i % 2);
    return 2 + size;
}

static void on_any_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                        const struct lp_span *span) {
    const struct lp_names *names = &observer->model->names;
    EXPECT(span->stack < names->stacks.count && coroutine->body < names->stacks.count &&
               lp_frame_of(names, span->stack)->function < names->functions.count,
           "a span has an undefined stack");
}

/* Checksums do not stop a file that was made to be wrong. */
TEST(nonsense_with_good_checksums_gives_only_defined_names) {
    uint64_t seed = 1, entities = 0;
    for (int round = 0; round < 3000; round++) {
        uint8_t raw[512] = {LP_SNAPSHOT_END, 0};
        size_t size = 2;
        while (size < sizeof raw - 8) size += add_random_record(&seed, raw + size);
        struct bytes file = forge(raw, size, 0);
        struct lp_recording recording = {.fd = memfd_create("recording", 0)};
        EXPECT(write(recording.fd, file.items, file.count) > 0, "cannot write");
        struct lp_model model;
        struct lp_observer observer = {.coroutine_span = on_any_span};
        lp_model_init(&model, LP_WHOLE);
        lp_model_observe(&model, &observer);
        free(lp_replay(&recording, &model));
        entities += model.entities;
        lp_model_free(&model);
        close(recording.fd);
        free(file.items);
    }
    ck_assert_uint_gt(entities, 100);
}

TEST(newer_version_and_other_files_are_refused) {
    struct bytes file = forge((const uint8_t[]){LP_SNAPSHOT_END, 0}, 2, 0);
    file.items[offsetof(struct lp_file_header, version)]++;
    ck_assert_ptr_null(replay(file, LP_WHOLE, "use a newer luaprof"));
    file.items[0] = '{';
    ck_assert_ptr_null(replay(file, LP_WHOLE, "not a luaprof recording"));
    file.count = 0;
    ck_assert_ptr_null(replay(file, LP_WHOLE, "empty"));
    free(file.items);
}

TEST(failed_write_is_reported) {
    int fd = open("/dev/full", O_WRONLY);
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(lp_recorder_close(lp_recorder_new(fd), NULL), ENOSPC);
    close(fd);
}
