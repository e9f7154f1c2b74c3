/* junit.c: an outcome as JUnit XML. A broken limit is a failure, and no verdict an error. */
#include "src/gate/outcome.h"

#define OUTPUT_WIDTH 160

static void put_text(FILE *out, const char *text) {
    for (; *text; text++) switch (*text) {
        case '<': fputs("&lt;", out); break;
        case '>': fputs("&gt;", out); break;
        case '&': fputs("&amp;", out); break;
        case '"': fputs("&quot;", out); break;
        default: fputc(*text, out);
        }
}

static void put_case(FILE *out, const char *command, const struct lp_case *test) {
    static const char *const tags[] = {
        [LP_PASSED] = "system-out", [LP_FAILED_GATE] = "failure", [LP_NO_VERDICT] = "error"};
    fprintf(out, "    <testcase classname=\"luaprof.%s\" name=\"", command);
    put_text(out, test->name);
    fprintf(out, "\">\n      <%s", tags[test->verdict]);
    if (test->verdict != LP_PASSED) {
        fputs(" message=\"", out);
        put_text(out, test->message);
        fputc('"', out);
    }
    fputc('>', out);
    put_text(out, test->message);
    fprintf(out, "</%s>\n    </testcase>\n", tags[test->verdict]);
}

static void put_printed(FILE *out, const struct lp_outcome *outcome) {
    char *text = NULL;
    size_t size = 0;
    FILE *printed = lp_must(open_memstream(&text, &size));
    lp_outcome_print(outcome, (struct lp_screen){OUTPUT_WIDTH, false}, printed);
    fclose(printed);
    fputs("    <system-out>", out);
    put_text(out, text);
    fputs("</system-out>\n", out);
    free(text);
}

void lp_outcome_write_junit(const struct lp_outcome *outcome, FILE *out) {
    size_t counts[LP_NO_VERDICT + 1] = {0};
    LP_EACH (test, outcome->cases) counts[test->verdict]++;
    bool adds_one = !counts[outcome->verdict];
    counts[outcome->verdict] += adds_one;
    char *totals = lp_format("name=\"luaprof %s\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\"",
                             outcome->command, outcome->cases.count + adds_one,
                             counts[LP_FAILED_GATE], counts[LP_NO_VERDICT]);
    fprintf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n  <testsuite %s>\n",
            totals, totals);
    LP_EACH (test, outcome->cases) put_case(out, outcome->command, test);
    if (adds_one)
        put_case(out, outcome->command,
                 &(struct lp_case){outcome->verdict, "verdict", outcome->headline});
    put_printed(out, outcome);
    fputs("  </testsuite>\n</testsuites>\n", out);
    free(totals);
}
