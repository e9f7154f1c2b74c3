#include "src/view/zones.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

#define ZONES 20000
#define PITCH UINT64_C(10000)
#define ROOM 100

struct sums {
    uint64_t entries, count, failed, wall_ns, cpu_ns, longest, longest_begin, without_row;
};

static uint64_t next(const uint8_t **at) {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
        value |= (uint64_t)(**at & 0x7f) << shift;
        if (!(*(*at)++ & 0x80)) return value;
    }
}

/* Returns its begin. */
static uint64_t read_entry(const uint8_t **at, uint64_t last_begin, struct sums *sums) {
    ck_assert_uint_le(next(at), STORY_STACKS);
    uint64_t begin = last_begin + next(at), length = next(at), count = 0;
    sums->cpu_ns += next(at);
    for (uint64_t mask = next(at), ending = 0; mask; mask >>= 1, ending++) {
        uint64_t some = mask & 1 ? next(at) : 0;
        count += some;
        if (ending == LP_ZONE_FAILED) sums->failed += some;
    }
    sums->count += count;
    sums->wall_ns += count > 1 ? next(at) : length;
    uint64_t longest = count > 1 ? next(at) : length, from = count > 1 ? next(at) : 0;
    ck_assert_uint_le(from + longest, length);
    if (longest > sums->longest) sums->longest = longest, sums->longest_begin = begin + from;
    return begin;
}

static struct sums read_back(struct lp_view_zones *zones) {
    struct lp_names names;
    struct lp_bytes bytes = {0};
    struct sums sums = {0};
    lp_names_init(&names);
    story_add_stacks(&names);
    lp_view_zones_finish(zones, &names, &bytes);
    for (const uint8_t *at = bytes.items; at < bytes.items + bytes.count;) {
        uint64_t row = next(&at), depth = next(&at), entries = next(&at);
        ck_assert_uint_gt(depth, 0);
        sums.entries += entries;
        if (!row) sums.without_row += entries;
        for (uint64_t begin = 0; entries--;) begin = read_entry(&at, begin, &sums);
    }
    free(bytes.items);
    lp_names_free(&names);
    return sums;
}

/* With one row, a few, more than there is room for, and a crowd. */
TEST_EACH(joined_zones_keep_their_sums, 4) {
    uint32_t rows = (uint32_t[]){1, 5, 3 * ROOM, 1}[_i];
    struct lp_view_zones zones = {{0, ZONES * PITCH}, ROOM};
    struct sums put = {.longest = PITCH - 1, .longest_begin = ZONES / 3 * PITCH};
    for (uint32_t i = 0; i < ZONES; i++) {
        uint64_t length = i == ZONES / 3 ? put.longest : i * UINT64_C(7919) % (PITCH / 2);
        struct lp_zone_span span = {1 + i % 7 % STORY_STACKS, i * PITCH, i * PITCH + length,
                                    length / 3, i % 11 ? LP_ZONE_CLOSED : LP_ZONE_FAILED};
        lp_view_zones_add(&zones, 1 + i % rows, _i == 3, &span);
        put.failed += span.ending == LP_ZONE_FAILED;
        put.wall_ns += length;
        put.cpu_ns += span.cpu_ns;
    }
    struct sums read = read_back(&zones);
    ck_assert_uint_le(read.entries, ROOM + 1 + STORY_STACKS);
    ck_assert_int_eq(read.without_row > 0, rows > ROOM);
    put.count = ZONES;
    read.entries = read.without_row = 0;
    ck_assert_mem_eq(&read, &put, sizeof put);
}
