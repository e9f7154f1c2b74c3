#include "src/base/json.h"
#include "src/base/map.h"
#include "src/base/sort.h"
#include "src/base/text.h"
#include "tests/unit/unit.h"

#define BAD "\xef\xbf\xbd"

/* Few keys keep the table small, so that clusters wrap around its end. */
TEST_EACH(map_agrees_with_an_array, 4) {
    enum { MOST_KEYS = 3000 };
    static const size_t key_counts[] = {7, 30, 250, MOST_KEYS};
    uint64_t seed = (uint64_t)_i, keys[MOST_KEYS] = {0};
    uint32_t values[MOST_KEYS] = {0};
    size_t count = 0, key_count = key_counts[_i];
    struct lp_map map = {0};
    for (size_t i = 1; i < key_count; i++) keys[i] = i % 2 ? random_next(&seed) : i << 32;
    for (uint32_t step = 1; step <= 50000; step++) {
        size_t at = random_below(&seed, key_count), other = random_below(&seed, key_count);
        count -= values[at] != 0;
        values[at] = random_below(&seed, 2) ? step : 0;
        count += values[at] != 0;
        if (values[at])
            lp_map_put(&map, keys[at], values[at]);
        else
            lp_map_remove(&map, keys[at]);
        EXPECT(map.count == count && lp_map_get(&map, keys[at]) == values[at] &&
                   lp_map_get(&map, keys[other]) == values[other],
               "wrong at step %u", step);
    }
    lp_map_free(&map);
    ck_assert_uint_eq(lp_map_get(&map, keys[1]), 0);
}

TEST(array_keeps_its_items_and_grows_with_zeros) {
    LP_ARRAY(int) array = {0};
    int sum = 0;
    *LP_APPEND(array) = 5;
    *LP_AT(array, 999) = 7;
    LP_EACH (item, array) sum += *item;
    ck_assert_uint_eq(array.count, 1000);
    ck_assert_int_eq(sum, 12);
    free(array.items);
}

static const struct {
    enum lp_medium medium;
    const char *text, *clean;
} cleanings[] = {
    {LP_FOR_JSON, "", ""},
    {LP_FOR_JSON, "a\n\x1b<é€😀", "a\n\x1b<é€😀"},
    {LP_FOR_JSON, "x\x80y\xff", "x" BAD "y" BAD},
    {LP_FOR_JSON, "\xe2\x82", BAD BAD},                 /* cut off */
    {LP_FOR_JSON, "\xc0\xaf", BAD BAD},                 /* overlong */
    {LP_FOR_JSON, "\xed\xa0\x80", BAD BAD BAD},         /* a surrogate */
    {LP_FOR_JSON, "\xf4\x90\x80\x80", BAD BAD BAD BAD}, /* past U+10FFFF */
    {LP_FOR_TERMINAL, "a\tb\r\n<&", "a b  <&"},
    {LP_FOR_TERMINAL, "\x1b[2J\x7f\xc2\x9b", BAD "[2J" BAD BAD},
    {LP_FOR_TERMINAL, "\xe2\x80\xaex\xe2\x80\xac", BAD "x" BAD}, /* right-to-left override */
    {LP_FOR_STATEMAP, "]]><&\"\\\n", "]]›‹＆”＼ "},
    {LP_FOR_STATEMAP, "\xef\xbf\xbf", BAD},
};

TEST_EACH(text_is_cleaned_for_its_medium, LP_COUNT(cleanings)) {
    char *clean = lp_clean(cleanings[_i].text, cleanings[_i].medium);
    ck_assert_str_eq(clean, cleanings[_i].clean);
    free(clean);
}

TEST(cleaning_twice_changes_nothing) {
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        char text[24] = "";
        random_fill(&seed, (uint8_t *)text, sizeof text - 1);
        char *once = lp_clean(text, LP_FOR_STATEMAP), *twice = lp_clean(once, LP_FOR_STATEMAP);
        EXPECT(strcmp(once, twice) == 0 && !strpbrk(once, "<>&\"\\\n\x1b"), "round %d", round);
        free(once);
        free(twice);
    }
}

TEST(shortening_counts_characters) {
    char text[] = "ééééééé";
    lp_shorten(text, 7);
    ck_assert_str_eq(text, "ééééééé");
    lp_shorten(text, 6);
    ck_assert_str_eq(text, "ééé...");
    ck_assert_uint_eq(lp_text_width(text), 6);
}

static const struct {
    uint64_t number;
    const char *time, *count;
} figures[] = {
    {0, "0", "0"},
    {999, "999 ns", "999"},
    {1000, "1.0 us", "1,000"},
    {999600, "1.0 ms", "999,600"},
    {9960000, "10 ms", "9,960,000"},
    {90000000000, "90 s", "90,000,000,000"},
    {1200000000000, "20 min", "1,200,000,000,000"},
    {UINT64_MAX, "5124096 h", "18,446,744,073,709,551,615"},
};

TEST_EACH(figures_are_written_for_people, LP_COUNT(figures)) {
    struct lp_figure time = lp_show_time(figures[_i].number);
    struct lp_figure count = lp_show_count(figures[_i].number);
    ck_assert_str_eq(time.text, figures[_i].time);
    ck_assert_str_eq(count.text, figures[_i].count);
}

static const struct {
    const char *text;
    uint64_t nanoseconds;
} times[] = {{"0s", 0},          {"7ns", 7},          {"1.001us", 1001},    {"20ms", 20000000},
             {".5s", 500000000}, {"0.3s", 300000000}, {"1.5m", 90000000000}};

TEST_EACH(time_is_parsed, LP_COUNT(times)) {
    uint64_t nanoseconds = 1;
    ck_assert(lp_parse_time(times[_i].text, &nanoseconds));
    ck_assert_uint_eq(nanoseconds, times[_i].nanoseconds);
}

static const char *const bad_times[] = {"",    "5",    "s",    ".s",    "-1s",
                                        " 1s", "1 s",  "1e3s", "0x1s",  "1.2.3s",
                                        "1h",  "1sec", "nans", "infms", "99999999999s"};

TEST_EACH(bad_time_is_refused, LP_COUNT(bad_times)) {
    uint64_t nanoseconds;
    ck_assert_msg(!lp_parse_time(bad_times[_i], &nanoseconds), "took '%s'", bad_times[_i]);
}

TEST(json_has_exact_integers_and_valid_text) {
    char *line;
    size_t size;
    FILE *out = open_memstream(&line, &size);
    cJSON *array = cJSON_CreateArray();
    lp_json_integer(array, NULL, UINT64_MAX);
    lp_json_text(array, NULL, "\"\n\xff");
    lp_json_write_line(out, array);
    fclose(out);
    ck_assert_str_eq(line, "[18446744073709551615,\"\\\"\\n" BAD "\"]\n");
    free(line);
}

static int by_leading_digit(const void *a, const void *b) {
    return *(const int *)a / 10000 - *(const int *)b / 10000;
}

TEST(the_sort_for_musl_keeps_equal_items_in_their_order) {
    int items[300];
    uint64_t seed = 1;
    for (size_t count = 0; count <= LP_COUNT(items); count++) {
        for (size_t i = 0; i < count; i++) items[i] = (int)random_below(&seed, 7) * 10000 + (int)i;
        lp_stable_sort(items, count, sizeof *items, by_leading_digit);
        for (size_t i = 1; i < count; i++) EXPECT(items[i - 1] < items[i], "%zu of %zu", i, count);
    }
}
