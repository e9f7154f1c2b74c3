/* The views of one small profile, whose every figure can be checked by hand. */
#include "src/export/folded.h"
#include "src/report/query.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

#define MS UINT64_C(1000000)
#define TIMES 10 /* that each sample is repeated, so that the summary takes them as enough */

static struct lp_report report;
static struct lp_weights weights;
static struct lp_names *const names = &report.model.names;
static uint64_t now;

static uint32_t call(uint32_t caller, enum lp_origin origin, const char *name, const char *file,
                     int32_t defined, int32_t line) {
    struct lp_function function = {lp_names_text(names, name), lp_names_text(names, file), defined,
                                   .origin = origin};
    return lp_names_stack(names, caller, lp_names_function(names, function), line);
}

static uint32_t lua(uint32_t caller, const char *name, int32_t defined, int32_t line) {
    return call(caller, LP_FROM_FILE, name, "src/app.lua", defined, line);
}

static uint32_t native(uint32_t caller, const char *name, const char *object) {
    return call(caller, LP_FROM_NATIVE, name, object, 0, 0);
}

static void spend(uint64_t ms, uint32_t stack, uint32_t with_native, unsigned flags) {
    uint32_t running = report.model.threads.items[1].top;
    for (int i = 0; i < TIMES; i++)
        lp_model_apply(&report.model,
                       &EVENT(now += ms * MS / TIMES, SAMPLE, .thread = 1, .coroutine = running,
                              .stack = stack, .value = flags, .extra = with_native));
}

static void begin(enum lp_detail detail) {
    now = 0;
    lp_report_init(&report, LP_WHOLE, (struct lp_analysis_options){.detail = detail});
    lp_weights_init(&weights, &report.model, LP_WEIGHT_CPU);
    weights.detail = detail;
    lp_model_apply(&report.model, &EVENT(0, SAMPLING, .value = 1000));
    lp_model_apply(&report.model, &EVENT(0, RUNTIME, .value = STORY_PID, .text = "Lua 5.4\nlua"));
    lp_model_apply(&report.model, &THREAD(0, 1));
}

static void finish(void) {
    lp_model_finish(&report.model, now);
    lp_report_conclude(&report);
}

static void add_source(void) {
    static const char *const lines[] = {"local function fill(t)",
                                        "\ttable.insert(t, 1, 0) -- \033[2J",
                                        "  t[{}] = true",
                                        "end",
                                        "local function walk(n)",
                                        "  if n > 0 then walk(n - 1) end",
                                        "  n = n % 7",
                                        "end",
                                        "fill(a)",
                                        "fill(b)",
                                        "walk(3)"};
    for (uint32_t i = 0; i < LP_COUNT(lines); i++)
        lp_names_add_line(names, lp_names_text(names, "src/app.lua"), i + 1, lines[i]);
}

static uint32_t insert_from(uint32_t caller, int32_t line) {
    uint32_t fill = lua(lua(caller, "main chunk", 0, line), "fill", 1, 2);
    return call(fill, LP_FROM_C, "table.insert", "[C]", 0, 0);
}

/* 100 ms: 50 in table.insert, 20 in a rehash, 20 in a recursion that is an estimate, and 10 in the
 * host's system call. */
static void play(enum lp_detail detail) {
    begin(detail);
    add_source();
    uint32_t host = native(0, "main", "/bin/host");
    uint32_t vm = call(host, LP_FROM_INTERPRETER, "luaV_execute", "/lib/liblua.so", 0, 0);
    uint32_t rehash =
        lp_names_remark(names, lua(lua(vm, "main chunk", 0, 9), "fill", 1, 3), "(rehashing)");
    uint32_t walk = lua(lua(lua(0, "main chunk", 0, 11), "walk", 5, 6), "walk", 5, 6);
    spend(40, insert_from(0, 9), native(insert_from(vm, 9), "memmove", "/lib/libc.so.6"), 0);
    spend(10, insert_from(0, 10), insert_from(vm, 10), 0);
    spend(20, lua(lua(0, "main chunk", 0, 9), "fill", 1, 3),
          call(rehash, LP_FROM_INTERPRETER, "luaH_resize", "/lib/liblua.so", 0, 0), 0);
    spend(20, lua(walk, "walk", 5, 7), 0, LP_SAMPLE_ESTIMATED);
    spend(10, lp_names_remark(names, 0, LP_OUTSIDE_LUA), native(host, "writev", LP_KERNEL), 0);
    finish();
}

static char *text;
static size_t size;

static FILE *capture(void) {
    return open_memstream(&text, &size);
}

static void end(void) {
    free(text);
    text = NULL;
    lp_weights_free(&weights);
    lp_report_free(&report);
}

/* The answer, or why there is none. */
static void ask(struct lp_query query) {
    FILE *out = capture();
    char *problem = lp_report_write_answer(&report, query, (struct lp_screen){80}, out);
    if (problem) fputs(problem, out);
    free(problem);
    fclose(out);
}

static void expect(const char *part) {
    ck_assert_msg(strstr(text, part), "wanted:\n%s\nin:\n%.2000s", part, text);
}

static const struct {
    enum lp_detail detail;
    struct lp_query query;
    const char *wanted;
} answers[] = {
    {LP_LUA_FRAMES,
     {LP_ASK_TOP, 4},
     "fill app.lua:1     20 ms    20%         70 ms  in (rehashing)\n"
     "walk app.lua:5    ~20 ms    20%        ~20 ms\n"
     "(outside Lua)      10 ms    10%         10 ms  in writev [kernel]\n"
     "and 1 more\n~ estimated"},
    {LP_LUA_FRAMES,
     {LP_ASK_TOP, 1},
     "table.insert     50 ms    50%         50 ms  from fill app.lua:2\nand 4 more, with 50%\n"},
    {LP_LUA_FRAMES,
     {LP_ASK_TOP, 3, .by = LP_BY_LINE},
     "walk app.lua:7    ~20 ms    20%        ~20 ms  n = n % 7\n"},
    {LP_LUA_FRAMES,
     {LP_ASK_TOP, 3, .by = LP_BY_FILE},
     "[C]               50 ms    50%         50 ms\n"
     "src/app.lua      ~40 ms    40%        ~90 ms\n"},
    {LP_NATIVE_FRAMES,
     {LP_ASK_TOP, 2},
     "memmove [libc.so.6]     40 ms    40%         40 ms  from fill app.lua:2\n"},
    {LP_LUA_FRAMES,
     {LP_ASK_TREE},
     "       90 ms    90%         -  main chunk app.lua\n"
     "       70 ms    70%     20 ms    fill app.lua:1\n"
     "       50 ms    50%     50 ms      table.insert\n"
     "      ~20 ms    20%    ~20 ms    walk app.lua:5 (recursive)\n"
     "       10 ms    10%     10 ms  (outside Lua)\n"},
    {LP_NATIVE_FRAMES,
     {LP_ASK_TREE},
     "       80 ms    80%         -  main [host]\n"
     "       70 ms    70%         -    main chunk app.lua\n"
     "       70 ms    70%         -      fill app.lua:1\n"
     "       50 ms    50%     10 ms        table.insert\n"
     "       40 ms    40%     40 ms          memmove [libc.so.6]\n"
     "       20 ms    20%     20 ms        (rehashing)\n"
     "       10 ms    10%     10 ms    writev [kernel]\n"},
    {LP_INTERPRETER_FRAMES, {LP_ASK_TREE}, "20 ms            luaH_resize [liblua.so]\n"},
    {LP_LUA_FRAMES,
     {LP_ASK_CALLERS, .glob = "insert"},
     "       40 ms    40%      < main chunk app.lua:9   fill(a)\n"
     "       10 ms    10%      < main chunk app.lua:10  fill(b)\n"},
    {LP_LUA_FRAMES,
     {LP_ASK_CALLERS, .glob = "app.lua:7", LP_BY_FUNCTION},
     "      ~20 ms    20%  walk app.lua:5 (recursive)\n"
     "       20 ms    20%    < main chunk app.lua\n"},
    {LP_LUA_FRAMES,
     {LP_ASK_LINES, .glob = "f?ll"},
     "SELF CPU  WITH CALLEES  SHARE  LINE  src/app.lua\n"
     "                                  1  local function fill(t)\n"
     "       -         50 ms    50%     2      table.insert(t, 1, 0) -- \xef\xbf\xbd[2J\n"
     "   20 ms         20 ms    20%     3    t[{}] = true\n"
     "                                  4  end\n"
     "                                  5  local function walk(n)\n"
     "       -         20 ms    20%     6    if n > 0 then walk(n - 1) end\n"},
    {LP_LUA_FRAMES,
     {LP_ASK_LINES, .glob = "app.lua"},
     "  ~20 ms        ~20 ms    20%     7    n ="},
    {LP_LUA_FRAMES, {LP_ASK_LINES, .glob = "table.*"}, "matches no Lua function"},
    {LP_LUA_FRAMES, {LP_ASK_CALLERS, .glob = "pp.lua"}, "matches no function or file"},
    {LP_LUA_FRAMES, {LP_ASK_CALLERS, .glob = "memmove"}, "hidden; add --native"},
    {LP_NATIVE_FRAMES, {LP_ASK_CALLERS, .glob = "luaH_*"}, "hidden; add --interpreter"},
};

TEST_EACH(each_question_has_its_answer, LP_COUNT(answers)) {
    play(answers[_i].detail);
    ask(answers[_i].query);
    expect(answers[_i].wanted);
    end();
}

TEST(a_stale_line_casts_no_doubt_on_its_function) {
    begin(LP_LUA_FRAMES);
    spend(10, lua(0, "walk", 5, 7), 0, LP_SAMPLE_ESTIMATED | LP_SAMPLE_ONLY_LINE);
    finish();
    FILE *out = capture();
    lp_report_write_summary(&report, (struct lp_screen){80}, 0, out);
    lp_write_folded(&weights, LP_BY_FUNCTION, out);
    lp_write_folded(&weights, LP_BY_LINE, out);
    fclose(out);
    expect("\nwalk app.lua:5     10 ms");
    expect("\nwalk app.lua:7  ~10 ms");
    expect("\nwalk app.lua:5 10000000\nwalk app.lua:7 (estimated) 10000000\n");
    end();
}

/* Line 7 has most of the time, though at no one depth of the recursion as much as line 6. */
TEST_EACH(a_hog_is_at_its_hottest_line_and_is_as_certain_as_most_of_that, 2) {
    unsigned most = _i ? LP_SAMPLE_ESTIMATED : 0;
    uint32_t caller = 0;
    begin(LP_LUA_FRAMES);
    lp_model_apply(&report.model, &COROUTINE(0, 1, lua(0, "walk", 5, 0)));
    for (int slice = 0; slice < 20; slice++) {
        lp_model_apply(&report.model, &RESUME(now, 1, 1));
        for (int depth = 0; slice == 10 && depth < 9; depth++) {
            spend(10, lua(caller, "walk", 5, 7), 0, depth ? most : most ^ LP_SAMPLE_ESTIMATED);
            caller = lua(caller, "walk", 5, 6);
        }
        if (slice == 10) spend(20, lua(0, "walk", 5, 6), 0, 0);
        lp_model_apply(&report.model, &EVENT(now += MS, YIELD, .coroutine = 1));
    }
    finish();
    ck_assert_uint_eq(report.findings.list.count, 1);
    ck_assert_int_eq(lp_frame_of(names, report.findings.list.items->stack)->line, 7);
    ck_assert_int_eq(report.findings.list.items->estimated, _i);
    end();
}

TEST(the_summary_gives_a_library_call_to_the_users_line) {
    play(LP_LUA_FRAMES);
    FILE *out = capture();
    lp_report_write_summary(&report, (struct lp_screen){80}, 0, out);
    fclose(out);
    expect("fill app.lua:2   50 ms    50%  table.insert(t, 1, 0) -- \xef\xbf\xbd[2J\n");
    expect("walk app.lua:7  ~20 ms    20%  n = n % 7\n");
    end();
}

TEST_EACH(json_has_lines_and_native_functions, LP_DETAILS) {
    play(_i);
    FILE *out = capture();
    lp_report_write_json(&report, out);
    fclose(out);
    expect("\"defined\":5,\"line\":7},\"self_ns\":20000000,\"total_ns\":20000000,"
           "\"estimated_ns\":20000000}");
    expect("\"defined\":1,\"line\":2},\"self_ns\":0,\"total_ns\":50000000,\"estimated_ns\":0}");
    expect(
        "\"native\":[\n {\"name\":\"memmove\",\"object\":\"/lib/libc.so.6\",\"self_ns\":40000000");
    expect("{\"name\":\"writev\",\"object\":\"[kernel]\",\"self_ns\":10000000");
    expect("{\"name\":\"main\",\"object\":\"/bin/host\",\"self_ns\":0,\"total_ns\":80000000}");
    ck_assert_int_eq(strstr(text, "luaH_resize") != NULL, _i == LP_INTERPRETER_FRAMES);
    end();
}

static const struct {
    enum lp_detail detail;
    enum lp_grouping by;
    const char *wanted;
} foldings[] = {
    {LP_LUA_FRAMES, LP_BY_DEFAULT, "\nmain chunk app.lua;fill app.lua:1;table.insert 50000000\n"},
    {LP_LUA_FRAMES, LP_BY_LINE, ";walk app.lua:6;walk app.lua:7 (estimated) 20000000\n"},
    {LP_LUA_FRAMES, LP_BY_FILE, "\nsrc/app.lua (estimated);[C] 50000000\n"},
    {LP_NATIVE_FRAMES, LP_BY_LINE,
     "main [host];main chunk app.lua:9;fill app.lua:2;table.insert;memmove [libc.so.6] 40000000\n"},
    {LP_INTERPRETER_FRAMES, LP_BY_DEFAULT, ";(rehashing);luaH_resize [liblua.so] 20000000\n"},
};

TEST_EACH(folded_stacks_have_lines_and_native_frames, LP_COUNT(foldings)) {
    play(foldings[_i].detail);
    FILE *out = capture();
    lp_write_folded(&weights, foldings[_i].by, out);
    fclose(out);
    expect(foldings[_i].wanted);
    end();
}

TEST(a_deep_tree_with_long_names_keeps_its_depths_and_places) {
    uint32_t stack = 0;
    begin(LP_LUA_FRAMES);
    for (int32_t line = 1; line < LP_MAX_DEPTH; line++)
        stack = lua(stack, "очень_длинное_имя_функции_которое_не_помещается", line, line);
    spend(10, stack, 0, 0);
    finish();
    ask((struct lp_query){LP_ASK_TREE});
    expect("[254] ");
    expect(" app.lua:255\n");
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        ck_assert_uint_le(lp_text_width(line), 96);
    end();
}
