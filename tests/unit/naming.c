#include "src/source/naming.h"
#include "src/report/frames.h"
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
    static const char *const lines[] = {"", "a", "b", "c", "d", "", "e", "", ""};
    struct lp_slice source = slice_of("a\nb\r\nc\n\rd\r\re");
    for (size_t i = 0; i < LP_COUNT(lines); i++)
        expect_slice(lp_source_line(source, (long)i), lines[i]);
    free((char *)source.text);
}

static const struct {
    const char *line;
    const char *name; /* NULL if the line cannot tell */
    bool has_children;
} definitions[] = {
    {"function run()", "run"},
    {"\tlocal function step (a, b) -- function other()", "step"},
    {"function M.sub.load(path)", "M.sub.load"},
    {"function Account:close()", "Account:close"},
    {"local größe = function()", "größe"},
    {"M.load=function(", "M.load"},
    {"handlers['on data'] = function()", "on data"},
    {"t = { size = 1, read = function()", "read"},
    {"  , write = function()", "write"},
    {"a, b = function()", ""},
    {"handlers[key] = function()", ""},
    {"spawn(function()", ""},
    {"if a == function() end then", ""},
    {"say('a \\' function x()'); function real()", "real"},
    {"function outer() return function() end end", "outer", true},
    {"function outer() local function inner() end end", "inner", false},
    {"function a() end function b() end", NULL},
    {"f(function() g(function() h(function()", NULL},
    {"-- function gone()", NULL},
    {"local functional = \"function f()\"", NULL},
    {"print(\"open \\", NULL},
    {"", NULL},
};

TEST_EACH(function_is_named_from_its_line, LP_COUNT(definitions)) {
    struct lp_slice line = slice_of(definitions[_i].line), name = {"", 0};
    bool found = lp_name_in_line(line, definitions[_i].has_children, &name);
    ck_assert_msg(found == (definitions[_i].name != NULL), "%s", definitions[_i].line);
    if (found) expect_slice(name, definitions[_i].name);
    free((char *)line.text);
}

TEST(name_lies_within_any_line) {
    static const char *const parts[] = {"function", " ", "=", "[", "]",   "'", "\"", "\\",
                                        "a",        ".", ":", "-", "end", ",", "{"};
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        char text[128] = "", *end = text;
        for (uint32_t count = random_below(&seed, 12); count; count--)
            end = stpcpy(end, parts[random_below(&seed, LP_COUNT(parts))]);
        struct lp_slice line = slice_of(text), name = {"", 0};
        if (lp_name_in_line(line, round % 2, &name) && name.length)
            EXPECT(name.text >= line.text && name.text + name.length <= line.text + line.length,
                   "outside: %s", text);
        free((char *)line.text);
    }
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
