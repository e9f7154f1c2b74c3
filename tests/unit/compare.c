#include <math.h>
#include <stdio.h>

#include "src/compare/comparison.h"
#include "src/compare/match.h"
#include "tests/unit/unit.h"

/* A function that is written with the same `code` on both sides is the same one. */
struct defined {
    const char *file, *name;
    int32_t line;
    char code;
    const char *text; /* of its first line, if the recording has that */
};

static const struct edit {
    const char *what;
    struct defined sides[2][5];
} edits[] = {
    {"moved lines and a renamed folder",
     {{{"/old/a.lua", "f", 3, 'f'}, {"/old/a.lua", "g", 9, 'g'}},
      {{"/new/a.lua", "g", 3, 'g'}, {"/new/a.lua", "f", 9, 'f'}}}},
    {"absolute and relative paths to files of one name",
     {{{"/w/a/init.lua", "f", 1, 'a'},
       {"/w/b/init.lua", "f", 1, 'b'},
       {"/w/init.lua", "f", 1, 'c'}},
      {{"./b/init.lua", "f", 1, 'b'}, {"init.lua", "f", 1, 'c'}, {"a/init.lua", "f", 1, 'a'}}}},
    {"a renamed script with no named function",
     {{{"v1.lua", "main chunk", 0, 'm'}, {"v1.lua", "", 4, 'a'}},
      {{"v2.lua", "main chunk", 0, 'm'}, {"v2.lua", "", 6, 'a'}}}},
    {"a renamed module, a removed one and an added one",
     {{{"x.lua", "f", 1, 'f'}, {"x.lua", "g", 5, 'g'}, {"gone.lua", "h", 1, 'h'}},
      {{"y.lua", "f", 2, 'f'}, {"y.lua", "g", 6, 'g'}, {"fresh.lua", "i", 1, 'i'}}}},
    {"a function in the place of another", {{{"a.lua", "f", 3, 'f'}}, {{"a.lua", "g", 3, 'g'}}}},
    {"one name many times, each moved to the line of the next",
     {{{"a.lua", "run", 10, 'a'}, {"a.lua", "run", 20, 'b'}, {"a.lua", "run", 30, 'c'}},
      {{"a.lua", "run", 20, 'a'}, {"a.lua", "run", 30, 'b'}, {"a.lua", "run", 40, 'c'}}}},
    {"an added anonymous function, told by its neighbours",
     {{{"a.lua", "f", 1, 'f'}, {"a.lua", "", 10, 'a'}, {"a.lua", "g", 20, 'g'}},
      {{"a.lua", "f", 1, 'f'},
       {"a.lua", "", 8, 'n'},
       {"a.lua", "", 15, 'a'},
       {"a.lua", "g", 25, 'g'}}}},
    {"an anonymous function above others, told by their spacing",
     {{{"a.lua", "", 2, 'a'}, {"a.lua", "", 9, 'b'}, {"a.lua", "", 13, 'c'}},
      {{"a.lua", "", 2, 'n'},
       {"a.lua", "", 5, 'a'},
       {"a.lua", "", 12, 'b'},
       {"a.lua", "", 16, 'c'}}}},
    {"anonymous functions that swapped places, told by their source",
     {{{"a.lua", "", 1, 'a', "on('get', function()"},
       {"a.lua", "", 30, 'b', "on('put', function()"}},
      {{"a.lua", "", 1, 'b', "on('put', function()"},
       {"a.lua", "", 30, 'a', "  on('get', function()"}}}},
    {"chunks from strings, one of them edited",
     {{{"return 1", "main chunk", 0, 'a'},
       {"return 2 * x", "main chunk", 0, 'b'},
       {"=cfg", "f", 1, 'c'}},
      {{"=cfg", "f", 2, 'c'},
       {"return 3 * x", "main chunk", 0, 'b'},
       {"return 1", "main chunk", 0, 'a'}}}},
};

static uint32_t define(struct lp_names *names, struct defined defined) {
    struct lp_function function = {lp_names_text(names, defined.name),
                                   lp_names_text(names, defined.file), defined.line,
                                   (uint32_t)(defined.code << 8 | defined.line),
                                   strstr(defined.file, ".lua") ? LP_FROM_FILE
                                   : defined.file[0]            ? LP_FROM_CHUNK
                                                                : LP_FROM_C};
    if (defined.text) lp_names_add_line(names, function.file, (uint32_t)defined.line, defined.text);
    return lp_names_function(names, function);
}

TEST_EACH(functions_are_matched_across_an_edit, LP_COUNT(edits)) {
    const struct edit *edit = &edits[_i];
    struct lp_names names[2];
    uint32_t ids[2][128] = {{0}};
    for (int side = 0; side < 2; side++) {
        lp_names_init(&names[side]);
        for (const struct defined *defined = edit->sides[side]; defined->file; defined++)
            lp_names_stack(&names[side], 0,
                           ids[side][(int)defined->code] = define(&names[side], *defined), 0);
    }
    struct lp_import import = {&names[0], &names[1]};
    lp_match_functions(&import);
    for (int code = 0; code < 128; code++)
        if (ids[0][code])
            ck_assert_msg(*LP_AT(import.functions, ids[0][code]) == ids[1][code], "%s: %c",
                          edit->what, code);
    lp_import_free(&import);
    lp_names_free(&names[0]);
    lp_names_free(&names[1]);
}

/* A run of `main`, which calls `steady` and `render`; that one calls string.rep. */
static void add_run(struct lp_side *side, uint64_t steady, uint64_t in_c, uint64_t asleep) {
    struct lp_names *names = &side->names;
    uint32_t main =
        lp_names_stack(names, 0, define(names, (struct defined){"a.lua", "main", 9}), 0);
    uint32_t render =
        lp_names_stack(names, main, define(names, (struct defined){"a.lua", "render", 5}), 0);
    struct lp_trial trial = {{steady + in_c + asleep, steady + in_c, steady + in_c}};
    *LP_APPEND(trial.stacks) = (struct lp_cost){
        lp_names_stack(names, main, define(names, (struct defined){"a.lua", "steady", 1}), 0),
        steady};
    *LP_APPEND(trial.stacks) = (struct lp_cost){
        lp_names_stack(names, render, define(names, (struct defined){"", "string.rep"}), 0), in_c};
    *LP_APPEND(side->trials) = trial;
}

static const struct {
    unsigned runs, noise; /* the noise and the next two are in thousandths of the whole */
    int added, asleep;
    enum lp_ruling ruling;
    bool by_instructions;
} rulings[] = {
    {20, 100, 200, 0, LP_SLOWER},    {20, 100, -200, 0, LP_FASTER},  {20, 100, 0, 0, LP_SAME},
    {20, 1, 40, 0, LP_SAME},         {20, 10, 0, 200, LP_SLOWER},    {20, 10, -200, 400, LP_SLOWER},
    {5, 10, 200, 0, LP_SLOWER},      {4, 10, 200, 0, LP_UNDECIDED},  {1, 0, 51, 0, LP_SLOWER, true},
    {1, 0, 50, 0, LP_SAME, true},    {3, 5, 60, 0, LP_SLOWER, true}, {3, 300, 0, 0, LP_SAME, true},
    {9, 5, -80, 0, LP_FASTER, true},
};

TEST_EACH(a_change_must_be_both_clear_and_large, 10 * LP_COUNT(rulings)) {
    const __typeof__(*rulings) *row = &rulings[_i / 10];
    uint64_t seed = (uint64_t)_i;
    struct lp_comparison comparison;
    lp_comparison_init(&comparison);
    comparison.rules = lp_usual_rules(5, INFINITY);
    comparison.by_instructions = row->by_instructions;
    for (unsigned i = 0; i < 2 * row->runs; i++)
        add_run(&comparison.sides[i % 2], 700 + random_below(&seed, row->noise + 1),
                (uint64_t)(i % 2 ? 300 + row->added : 300), (uint64_t)(i % 2 ? row->asleep : 0));
    lp_comparison_judge(&comparison);
    ck_assert_int_eq(comparison.ruling, row->ruling);
    if (row->added > 0) {
        const struct lp_change *first = comparison.functions.items;
        ck_assert_str_eq(lp_function_name(comparison.names, first->function), "render");
        ck_assert_str_eq(lp_function_name(comparison.names, first->within), "string.rep");
        ck_assert_double_eq(first->difference.shift.estimate, row->added);
    }
    lp_comparison_free(&comparison);
}

/* `steady` saves what `render` adds, so the totals stay the same. */
static const struct {
    unsigned runs, noise;
    int moved;
    double threshold;
    enum lp_ruling ruling;
    bool by_instructions;
} moves[] = {
    {20, 20, 90, 20, LP_SLOWER},     {20, 20, 90, 40, LP_SAME},
    {20, 20, 0, 0, LP_SAME},         {20, 1, 9, 1, LP_SAME}, /* under a hundredth of the whole */
    {1, 0, 9, 1, LP_SLOWER, true},   {1, 0, 60, 20, LP_SAME, true},
    {1, 0, 61, 20, LP_SLOWER, true}, {1, 0, 1, 0, LP_SAME, true},
};

TEST_EACH(one_function_can_fail_a_comparison, 10 * LP_COUNT(moves)) {
    const __typeof__(*moves) *row = &moves[_i / 10];
    uint64_t seed = (uint64_t)_i;
    struct lp_comparison comparison;
    lp_comparison_init(&comparison);
    comparison.rules = lp_usual_rules(5, row->threshold);
    comparison.by_instructions = row->by_instructions;
    for (unsigned i = 0; i < 2 * row->runs; i++) {
        uint64_t moved = i % 2 ? (uint64_t)row->moved : 0;
        add_run(&comparison.sides[i % 2], 700 - moved + random_below(&seed, row->noise + 1),
                300 + moved, 0);
    }
    lp_comparison_judge(&comparison);
    ck_assert_int_eq(comparison.totals.items->ruling, LP_SAME);
    ck_assert_int_eq(comparison.ruling, row->ruling);
    ck_assert_uint_eq(comparison.slower_functions.count, row->ruling == LP_SLOWER);
    LP_EACH (change, comparison.slower_functions)
        ck_assert_str_eq(lp_function_name(comparison.names, change->function), "render");
    lp_comparison_free(&comparison);
}

/* Of 1000 units; the noise is in units too. */
static const struct {
    uint64_t unit_ns;
    unsigned runs, noise, added;
    bool is_settled;
    enum lp_ruling ruling;
} beside_counts[] = {
    {100000, 7, 10, 0, true, LP_SAME},       {100000, 7, 10, 80, true, LP_SAME},
    {100000, 7, 10, 120, true, LP_SLOWER},   {100000, 6, 10, 900, false, LP_UNDECIDED},
    {100000, 30, 200, 900, true, LP_SLOWER}, {1000, 7, 10, 900, true, LP_SAME},
};

TEST_EACH(times_beside_a_count_need_a_larger_change, LP_COUNT(beside_counts)) {
    const __typeof__(*beside_counts) *row = &beside_counts[_i];
    uint64_t seed = (uint64_t)_i;
    struct lp_comparison comparison;
    lp_comparison_init(&comparison);
    comparison.rules = lp_wary_rules(lp_usual_rules(1, INFINITY));
    for (unsigned i = 0; i < 2 * row->runs; i++)
        add_run(&comparison.sides[i % 2], (700 + random_below(&seed, row->noise)) * row->unit_ns,
                (300 + i % 2 * row->added) * row->unit_ns, 0);
    ck_assert_int_eq(lp_comparison_is_settled(&comparison), row->is_settled);
    lp_comparison_judge(&comparison);
    ck_assert_int_eq(comparison.ruling, row->ruling);
    lp_comparison_free(&comparison);
}
