/* unit.h: what every unit test uses. A test adds itself to the suite named after its file.
 *
 * CK_RUN_SUITE=model runs one suite, and CK_FORK=no suits a debugger.
 */
#ifndef LP_TESTS_UNIT_H
#define LP_TESTS_UNIT_H

#include <check.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "src/base/alloc.h"

void unit_add(const char *file, const TTest *test, int runs);

/* The body runs `runs` times, with `_i` counting from 0: a row of a table, or a seed. */
#define TEST_EACH(name, runs)                                                                      \
    static const TTest *name;                                                                      \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        unit_add(__FILE__, name, (int)(runs));                                                     \
    }                                                                                              \
    START_TEST(name)

#define TEST(name) TEST_EACH(name, 1)

/* For long loops: ck_assert makes a system call even when it passes. */
#define EXPECT(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition)) ck_abort_msg(__VA_ARGS__);                                               \
    } while (0)

/* SplitMix64: the same numbers from the same seed, everywhere. */
static inline uint64_t random_next(uint64_t *seed) {
    uint64_t value = *seed += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

static inline uint32_t random_below(uint64_t *seed, uint64_t limit) {
    return (uint32_t)(random_next(seed) % limit);
}

static inline void random_fill(uint64_t *seed, uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)random_next(seed);
}

/* A copy in a block of just its size, so that AddressSanitizer sees any read past its end. */
static inline void *exact_copy(const void *bytes, size_t size) {
    return memcpy(lp_must(malloc(size ? size : 1)), bytes, size);
}

#endif
