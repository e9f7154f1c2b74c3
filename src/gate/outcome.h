/* outcome.h: a verdict with its tables, written for a terminal, as JUnit XML and as Markdown.
 * Any text may be put in: it stays text in all three. */
#ifndef LP_GATE_OUTCOME_H
#define LP_GATE_OUTCOME_H

#include "src/report/table.h"

enum lp_verdict { LP_PASSED, LP_FAILED_GATE, LP_NO_VERDICT };

/* A JUnit test case. */
struct lp_case {
    enum lp_verdict verdict;
    char *name, *message;
};

/* Start it zeroed, but for `command`. */
struct lp_outcome {
    const char *command; /* "check" */
    enum lp_verdict verdict;
    char *headline;
    LP_ARRAY(struct lp_table) tables;
    LP_ARRAY(struct lp_case) cases;
    LP_ARRAY(char *) notes; /* sentences below the tables */
};

/* The headline is a sentence that states the verdict. A later call replaces an earlier one. */
void lp_outcome_conclude(struct lp_outcome *outcome, enum lp_verdict verdict, const char *format,
                         ...) LP_PRINTF(3, 4);

/* Concludes with "No verdict." and the reason, which it frees. */
void lp_outcome_refuse(struct lp_outcome *outcome, char *reason);

/* A new table to fill with lp_table_add, heading first. The pointer lasts until the next call. */
struct lp_table *lp_outcome_table(struct lp_outcome *outcome, const char *alignment);

/* `name` should be the same from run to run. If no case has the outcome's verdict, JUnit gets one
 * more, with the headline. */
void lp_outcome_case(struct lp_outcome *outcome, enum lp_verdict verdict, const char *name,
                     const char *format, ...) LP_PRINTF(4, 5);

/* A repeated note is kept once. */
void lp_outcome_note(struct lp_outcome *outcome, const char *format, ...) LP_PRINTF(2, 3);

void lp_outcome_print(const struct lp_outcome *outcome, struct lp_screen screen, FILE *out);
void lp_outcome_write_junit(const struct lp_outcome *outcome, FILE *out);
void lp_outcome_write_markdown(const struct lp_outcome *outcome, FILE *out);

void lp_outcome_free(struct lp_outcome *outcome);

#endif
