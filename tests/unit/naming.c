#include "src/lua/function.h"
#include "src/report/lens.h"
#include "src/report/match.h"
#include "src/source/editions.h"
#include "tests/unit/unit.h"

static struct lp_slice slice_of(const char *text) {
    return (struct lp_slice){exact_copy(text, strlen(text)), strlen(text)};
}

static void expect_slice(struct lp_slice slice, const char *expected) {
    char *text = lp_format("%.*s", (int)slice.length, slice.text);
    ck_assert_str_eq(text, expected);
    free(text);
}

TEST(lines_are_counted_as_lua_counts_them) {
    static const char *const lines[] = {"a", "b", "c", "d", "", "e", "", ""};
    struct lp_slice source = slice_of("a\nb\r\nc\n\rd\r\re"), rest = source;
    for (size_t i = 0; i < LP_COUNT(lines); i++) expect_slice(lp_take_line(&rest), lines[i]);
    free((char *)source.text);
}

static const struct {
    const char *source;
    const char *names; /* each followed by its line */
} definitions[] = {
    {"function run()", "run1"},
    {"\tlocal function step (a, b) -- function other()", "step1"},
    {"function M.sub.load(path)", "M.sub.load1"},
    {"function Account:close()", "Account:close1"},
    {"local größe = function()", "größe1"},
    {"M.load=function(", "M.load1"},
    {"handlers['on data'] = function()", "on data1"},
    {"t = { size = 1, read = function() end\n  , write = function()", "read1write2"},
    {"t = { f = function() a, b = function()", "f11"},
    {"handlers[key] = function()", "1"},
    {"if a == function() end then", "1"},
    {"say('a \\' function x()'); function real()", "real1"},
    {"function a() end function b() return function() end end", "a1b11"},
    {"function\nf\n() end local function\ng\n() end h =\nfunction\n()", "f1g5h7"},
    {"--[=[ ]]\nfunction gone() ]=] x = [[\r\nfunction quoted()]] function f()", "f3"},
    {"\xef\xbb\xbf#!/bin/lua function no()\nfunction f()", "f2"},
    {"local functional = \"function f()\"", ""},
    {"print(\"open \\", ""},
    {"", ""},
};

TEST_EACH(outline_has_names_and_lines, LP_COUNT(definitions)) {
    struct lp_outline outline = lp_outline_of(slice_of(definitions[_i].source));
    char found[64] = "", *end = found;
    LP_EACH (each, outline.definitions)
        end += sprintf(end, "%.*s%d", (int)each->name.length, each->name.text, each->line);
    ck_assert_str_eq(found, definitions[_i].names);
    free((char *)outline.source.text);
    lp_outline_free(&outline);
}

static struct lp_clue word(enum lp_clue_kind kind, const char *text, uint32_t line) {
    return (struct lp_clue){kind, lp_word_key(text, strlen(text)), line};
}

/* As loaded from "\nfunction f(a)\n  a.wait(250)\nend". `code` stands for its instructions. */
static struct lp_loaded_function waiter(struct lp_clue clues[6], uint32_t code) {
    clues[0] = word(LP_CLUE_LOCAL, "a", 0);
    clues[1] = word(LP_CLUE_STRING, "wait", 0);
    clues[2] = (struct lp_clue){LP_CLUE_NUMBER, lp_number_key(250)};
    clues[3] = word(LP_CLUE_FETCH, "wait", 3);
    clues[4] = (struct lp_clue){LP_CLUE_CODE, code};
    clues[5] = (struct lp_clue){LP_CLUE_NO_MORE};
    struct lp_loaded_function function = {2, 4, 0, clues, 6};
    lp_take_fingerprint(&function);
    return function;
}

static const struct {
    const char *source;
    enum lp_likeness likeness;
} texts[] = {
    {"\nfunction f(a)\n  a.wait(250)\nend", LP_SAME_FUNCTION},
    {"\r\nfunction f(a) -- new\r\n  a['wait'](25e1)\r\nend print()", LP_SAME_FUNCTION},
    {"\nfunction f(a)\n  a.wait(1000 / 4)\nend", LP_SAME_FUNCTION},
    {"local N <const> = 250\nfunction f(a)\n  a.wait(N)\nend", LP_SAME_FUNCTION},
    {"function f(a)\n  a.wait(250)\nend", LP_OTHER_TEXT},
    {"\nfunction f(a)\n  a.wait(250)\n\nend", LP_OTHER_TEXT},
    {"\nfunction f(a)\n\n  a.wait(250) end", LP_OTHER_TEXT},
    {"\nfunction f(a)\n  a.wait(251)\nend", LP_OTHER_TEXT},
    {"\nfunction f(a)\n  a.sleep(250) -- wait\nend", LP_OTHER_TEXT},
    {"\nfunction f(b, a)\n  a.wait(250)\nend", LP_OTHER_TEXT},
    {"\nfunction M:f(a)\n  a.wait(250)\nend", LP_OTHER_TEXT},
    {"\nfunction f(a)\n  a.wait(250) log(a)\nend", LP_OTHER_TEXT},
    {"\nfunction f(a)\n  a.wait(250, function() end)\nend", LP_OTHER_TEXT},
    {"\nfunction f(a)\n  a.wait(250)\n", LP_OTHER_TEXT},
};

TEST_EACH(function_matches_only_its_own_text, LP_COUNT(texts)) {
    struct lp_clue clues[6];
    struct lp_loaded_function function = waiter(clues, 0);
    struct lp_outline outline = lp_outline_of(slice_of(texts[_i].source));
    ck_assert_int_eq(lp_match_in(&outline, &function).likeness, texts[_i].likeness);
    free((char *)outline.source.text);
    lp_outline_free(&outline);
}

static void add_edition(struct lp_editions *editions, const char *text) {
    lp_editions_add(editions, (struct lp_slice){text, strlen(text)});
}

TEST(an_edit_that_no_clue_shows_lends_no_line_or_name) {
    struct lp_clue clues[3][6];
    struct lp_loaded_function old = waiter(clues[0], 1), new = waiter(clues[1], 2);
    struct lp_editions editions = {0};
    add_edition(&editions, "\nfunction f(a)\n  a.wait(250 + a)\nend");
    ck_assert_ptr_eq(lp_editions_choose(&editions, &old).edition, editions.list.items);
    add_edition(&editions, "\nfunction f(a)\n  a.wait(250 - a)\nend");
    ck_assert_ptr_eq(lp_editions_choose(&editions, &new).edition, editions.list.items + 1);
    ck_assert_ptr_eq(lp_editions_choose(&editions, &old).edition, editions.list.items);
    add_edition(&editions, "\nfunction f(a)\n  a.wait(250 * a)\nend");
    add_edition(&editions, "\nfunction f(a)\n  a.wait(250 / a)\nend");
    struct lp_loaded_function either = waiter(clues[2], 3);
    ck_assert_ptr_null(lp_editions_choose(&editions, &either).edition);
    expect_slice(lp_editions_choose(&editions, &either).name, "f");
    add_edition(&editions, "\nfunction g(a)\n  a.wait(250 + a)\nend");
    ck_assert_int_eq(lp_editions_choose(&editions, &old).likeness, LP_OTHER_TEXT);
    lp_editions_free(&editions);
}

TEST(any_text_is_read_within_its_bounds) {
    static const char *const parts[] = {
        "function", "function(", " ", "=", "[", "]", "[[", "'", "\"",   "\\", "a",   ".",      ":",
        "-",        "end ",      ",", "{", "(", ")", "\n", "1", "0x1p", "e",  "do ", "<const>"};
    struct lp_clue clues[6];
    uint64_t seed = 1;
    for (uint32_t round = 0; round < 20000; round++) {
        char text[256] = "", *end = text;
        for (uint32_t count = random_below(&seed, 24); count; count--)
            end = stpcpy(end, parts[random_below(&seed, LP_COUNT(parts))]);
        struct lp_slice source = slice_of(text);
        struct lp_outline outline = lp_outline_of(source);
        struct lp_loaded_function function = waiter(clues, 0);
        function.defined = function.last_defined = (int32_t)(round % 2);
        function.shape = round / 2 % 2 * LP_SHAPE_HAS_CHILDREN;
        lp_match_in(&outline, &function);
        LP_EACH (each, outline.definitions)
            EXPECT(!each->name.length ||
                       (each->name.text >= source.text &&
                        each->name.text + each->name.length <= source.text + source.length),
                   "outside: %s", text);
        lp_outline_free(&outline);
        free((char *)source.text);
    }
}

static uint32_t add_named(struct lp_names *names, const char *name, uint32_t source) {
    struct lp_function function = {lp_names_text(names, name), lp_names_text(names, "main.lua"),
                                   (int32_t)names->functions.count, .source = source};
    return lp_names_function(names, function);
}

static bool is_matched(const char *glob, const struct lp_names *names, uint32_t function) {
    return lp_matcher_for(glob, names)(glob, names, function);
}

TEST(a_budget_takes_the_other_name_only_if_no_function_has_its_own) {
    struct lp_names names;
    lp_names_init(&names);
    uint32_t step = add_named(&names, "World:step", 0);
    uint32_t called = add_named(&names, "draw", LP_NO_SOURCE), local = add_named(&names, "load", 0);
    ck_assert(is_matched("step", &names, step) && is_matched("step main.lua:*", &names, step));
    ck_assert(is_matched("World.draw", &names, called) && !is_matched("Map.*", &names, called));
    ck_assert(!is_matched("World.load", &names, local) && !is_matched("Map.step", &names, step));
    add_named(&names, "step", 0);
    ck_assert(!is_matched("step", &names, step));
    lp_names_free(&names);
}

/* Its label is empty, and what lies after it in memory is no part of it. */
TEST(a_chunk_named_only_by_an_equals_sign_matches_no_library) {
    struct lp_names names;
    lp_names_init(&names);
    uint32_t file = lp_names_text(&names, "=");
    free(names.texts.items[file]);
    names.texts.items[file] = exact_copy("=\0/lib", sizeof "=\0/lib");
    uint32_t id = lp_names_function(&names, (struct lp_function){0, file, 1, 0, LP_FROM_CHUNK});
    struct lp_lens lens = {.names = &names, .globs = (char *[]){"lib", NULL}};
    ck_assert(lp_is_users(&lens, id));
    free(lens.verdicts.items);
    lp_names_free(&names);
}
