/* summary_lines.h: the top of the summary: the verdict, the findings, the loop and start-up. */
#ifndef LP_REPORT_SUMMARY_LINES_H
#define LP_REPORT_SUMMARY_LINES_H

#include "src/report/report.h"

/* At most `rows` findings, after the verdict. */
void lp_summarise_findings(struct lp_report *report, size_t rows, struct lp_screen screen,
                           FILE *out);

/* A line each for the loop, frames, start-up, modules, memory, counters and the log, where there
 * is something to say. With `is_brief`, only for what the program marked, and for frames. */
void lp_summarise_figures(struct lp_report *report, bool is_brief, struct lp_screen screen,
                          FILE *out);

#endif
