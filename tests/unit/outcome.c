#include "src/gate/outcome.h"

#include <signal.h>
#include <sys/wait.h>

#include "src/gate/soundness.h"
#include "tests/unit/unit.h"

static void expect_in(char *text, const char *part) {
    ck_assert_msg(text && strstr(text, part), "no '%s' in: %s", part, text ? text : "nothing");
    free(text);
}

static char *written(void (*format)(const struct lp_outcome *, FILE *), const char *name) {
    struct lp_outcome outcome = {"check"};
    char *text = NULL;
    size_t size;
    struct lp_table *table = lp_outcome_table(&outcome, "l");
    lp_table_add(table, "NAME");
    lp_table_add(table, name);
    lp_outcome_case(&outcome, LP_PASSED, name, "fine");
    lp_outcome_refuse(&outcome, lp_copy("Why."));
    FILE *out = open_memstream(&text, &size);
    format(&outcome, out);
    fclose(out);
    lp_outcome_free(&outcome);
    return text;
}

static const struct {
    const char *name, *row;
} names[] = {
    {"handle_item a.lua:3", "| handle_item a.lua:3 |"},
    {"__index *b* [c](d) ~e~ $f$", "| `__index` `*b*` `[c](d)` `~e~` `$f$` |"},
    {"a\\|b`c\nd", "| `a\\`&#124;b&#96;c d |"},
    {"<b>&amp;", "| &lt;b&gt;&amp;amp; |"},
    {"@all #1 !2 :tada: http://a.test www.a.test",
     "| `@all` `#1` `!2` `:tada:` `http://a.test` `www.a.test` |"},
};

TEST_EACH(names_stay_text_in_markdown, LP_COUNT(names)) {
    expect_in(written(lp_outcome_write_markdown, names[_i].name), names[_i].row);
}

TEST(junit_escapes_names_and_counts_no_verdict_as_an_error) {
    expect_in(written(lp_outcome_write_junit, "\"<&\033\xff"),
              "name=\"&quot;&lt;&amp;\xef\xbf\xbd\xef\xbf\xbd\"");
    expect_in(written(lp_outcome_write_junit, "a"), "tests=\"2\" failures=\"0\" errors=\"1\"");
}

TEST(each_fault_of_a_recording_allows_no_verdict) {
    struct lp_run_runtime luas[] = {{1, LP_ROUTE_PATCHED, "Lua 5.4"},
                                    {2, LP_ROUTE_NONE, "Lua 5.1"}};
    struct lp_run run = {
        .runtimes = {luas, 1}, .complete = true, .has_status = true, .counts_instructions = true};
    ck_assert(!lp_unsound(&run) && !lp_uncounted(&run));
    run.miscount = "it has a hook";
    expect_in(lp_uncounted(&run), "it has a hook");
    run.runtimes.count = 2;
    expect_in(lp_unsound(&run), "Lua 5.1 in process 2");
    run.runtimes.count = 0;
    expect_in(lp_unsound(&run), "No Lua");
    run.blind_spot = "The data is damaged.";
    expect_in(lp_unsound(&run), "damaged");
    run.lost = 1234;
    expect_in(lp_unsound(&run), "1,234 events were lost");
    run.complete = false;
    expect_in(lp_unsound(&run), "cut off");
    run.wait_status = W_EXITCODE(7, 0);
    expect_in(lp_unsound(&run), "status 7");
    run.wait_status = W_EXITCODE(0, SIGKILL);
    expect_in(lp_unsound(&run), "signal 9");
}
