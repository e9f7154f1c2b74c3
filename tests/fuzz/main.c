/* main.c: runs the target that LUAPROF_FUZZ names. With LUAPROF_FUZZ_SEEDS it only writes that
 * target's first inputs into that folder. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/unit.h"

static const struct target *const targets[] = {&budget_target,    &chunks_target, &elf_target,
                                               &recording_target, &stack_target,  &statemap_target};
static const struct target *target;

FILE *nowhere;

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

void add_seed(const void *bytes, size_t size) {
    static unsigned count;
    char *path = lp_format("%s/%03u", getenv("LUAPROF_FUZZ_SEEDS"), count++);
    FILE *file = fopen(path, "we");
    REQUIRE(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    free(path);
}

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's signature
int LLVMFuzzerInitialize(int *count, char ***arguments) {
    const char *name = getenv("LUAPROF_FUZZ");
    (void)count;
    (void)arguments;
    for (size_t i = 0; name && i < LP_COUNT(targets); i++)
        if (strcmp(targets[i]->name, name) == 0) target = targets[i];
    if (!target) {
        fputs("LUAPROF_FUZZ must name a target; tests/fuzz/run lists them\n", stderr);
        exit(2);
    }
    nowhere = lp_must(fopen("/dev/null", "we"));
    if (!getenv("LUAPROF_FUZZ_SEEDS")) return 0;
    target->sow();
    exit(0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    target->take(bytes, size);
    return 0;
}

void append(struct lp_bytes *bytes, const void *more, size_t size) {
    if (size) memcpy(LP_AT(*bytes, bytes->count + size - 1) + 1 - size, more, size);
}

/* Where a record starts, at most `count` of them after the one `at`. */
static size_t skip_records(const uint8_t *bytes, size_t size, size_t at, size_t count) {
    while (count-- && target->record_size(bytes + at, size - at) <= size - at)
        at += target->record_size(bytes + at, size - at);
    return at;
}

static size_t any_record(const uint8_t *bytes, size_t size, uint64_t *seed) {
    size_t head = target->head_size, count = 0;
    for (size_t at = head, next; (next = skip_records(bytes, size, at, 1)) > at; at = next) count++;
    return skip_records(bytes, size, head, random_below(seed, count + 1));
}

/* Takes out a record, or puts in a new one or a copy of some others. */
static size_t move_records(uint8_t *bytes, size_t size, size_t room, uint64_t seed) {
    size_t at = any_record(bytes, size, &seed), from = any_record(bytes, size, &seed);
    size_t rest = skip_records(bytes, size, at, !random_below(&seed, 3));
    size_t copied = skip_records(bytes, size, from, 1u << random_below(&seed, 6)) - from;
    struct lp_bytes tail = {0};
    if (rest == at && random_below(&seed, 3))
        target->make_record(&tail, &seed);
    else if (rest == at)
        append(&tail, bytes + from, copied);
    append(&tail, bytes + rest, size - rest);
    size = LP_MIN(at + tail.count, room);
    if (tail.count) memcpy(bytes + at, tail.items, size - at);
    free(tail.items);
    if (!random_below(&seed, 4)) random_fill(&seed, bytes, target->head_size);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
    bool has_records = target->record_size && size > target->head_size && size <= room;
    return has_records && seed % 4 ? move_records(bytes, size, room, seed)
                                   : LLVMFuzzerMutate(bytes, size, room);
}
