/* main.c: runs the target that LUAPROF_FUZZ names. With LUAPROF_FUZZ_SEEDS it only writes that
 * target's first inputs into that folder. */
#include "tests/fuzz/fuzz.h"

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

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
    return target->mutate && seed % 4 ? target->mutate(bytes, size, room, seed)
                                      : LLVMFuzzerMutate(bytes, size, room);
}
