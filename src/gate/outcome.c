#include "src/gate/outcome.h"

#include <string.h>

#include "src/base/text.h"

LP_PRINTF(1, 0) static char *clean_format(const char *format, va_list arguments) {
    char *text = lp_vformat(format, arguments), *clean = lp_clean(text, LP_FOR_TERMINAL);
    free(text);
    return clean;
}

void lp_outcome_conclude(struct lp_outcome *outcome, enum lp_verdict verdict, const char *format,
                         ...) {
    va_list arguments;
    va_start(arguments, format);
    char *headline = clean_format(format, arguments);
    va_end(arguments);
    free(outcome->headline);
    outcome->headline = headline;
    outcome->verdict = verdict;
}

void lp_outcome_refuse(struct lp_outcome *outcome, char *reason) {
    lp_outcome_conclude(outcome, LP_NO_VERDICT, "No verdict. %s", reason);
    free(reason);
}

struct lp_table *lp_outcome_table(struct lp_outcome *outcome, const char *alignment) {
    struct lp_table *table = LP_APPEND(outcome->tables);
    table->alignment = alignment;
    return table;
}

void lp_outcome_case(struct lp_outcome *outcome, enum lp_verdict verdict, const char *name,
                     const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    *LP_APPEND(outcome->cases) =
        (struct lp_case){verdict, lp_clean(name, LP_FOR_TERMINAL), clean_format(format, arguments)};
    va_end(arguments);
}

void lp_outcome_note(struct lp_outcome *outcome, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *note = clean_format(format, arguments);
    va_end(arguments);
    bool is_known = false;
    LP_EACH (known, outcome->notes) is_known |= strcmp(*known, note) == 0;
    if (is_known)
        free(note);
    else
        *LP_APPEND(outcome->notes) = note;
}

void lp_outcome_print(const struct lp_outcome *outcome, struct lp_screen screen, FILE *out) {
    static const char *const styles[] = {
        [LP_PASSED] = LP_BOLD, [LP_FAILED_GATE] = LP_RED, [LP_NO_VERDICT] = LP_YELLOW};
    LP_EACH (table, outcome->tables) {
        struct lp_table copy = {.alignment = table->alignment};
        LP_EACH (cell, table->cells) lp_table_add(&copy, *cell);
        lp_table_print(&copy, screen, out);
        fputc('\n', out);
    }
    LP_EACH (note, outcome->notes) lp_print_wrapped(out, screen, 0, *note);
    if (outcome->notes.count) fputc('\n', out);
    /* Last, where the end of a job's log shows it, and on one line, for grep. */
    lp_print_styled(out, screen, styles[outcome->verdict], outcome->headline);
    fputc('\n', out);
}

void lp_outcome_free(struct lp_outcome *outcome) {
    LP_EACH (table, outcome->tables) {
        LP_EACH (cell, table->cells) free(*cell);
        free(table->cells.items);
    }
    LP_EACH (test, outcome->cases) {
        free(test->name);
        free(test->message);
    }
    LP_EACH (note, outcome->notes) free(*note);
    free(outcome->tables.items);
    free(outcome->cases.items);
    free(outcome->notes.items);
    free(outcome->headline);
}
