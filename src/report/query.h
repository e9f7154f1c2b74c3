/* query.h: answers one question about where a recording's cost is. */
#ifndef LP_REPORT_QUERY_H
#define LP_REPORT_QUERY_H

#include "src/report/report.h"
#include "src/report/spots.h"

enum lp_question { LP_ASK_NOTHING, LP_ASK_TOP, LP_ASK_TREE, LP_ASK_CALLERS, LP_ASK_LINES };

/* "--top" */
const char *lp_question_option(enum lp_question question);

struct lp_query {
    enum lp_question question;
    unsigned rows;    /* for LP_ASK_TOP */
    const char *glob; /* for LP_ASK_CALLERS and LP_ASK_LINES */
    enum lp_grouping by;
    enum lp_memory_cost cost; /* in place of CPU time */
};

/* For a concluded report. Returns NULL, or else prints nothing and returns why there is no answer,
 * for the caller to free. */
char *lp_report_write_answer(struct lp_report *report, struct lp_query query,
                             struct lp_screen screen, FILE *out);

/* Why a recording has no native frames, for the caller to free. */
char *lp_no_native_text(const struct lp_run *run);

#endif
