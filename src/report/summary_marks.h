/* summary_marks.h: the part of the summary that shows what the program said of itself. */
#ifndef LP_REPORT_SUMMARY_MARKS_H
#define LP_REPORT_SUMMARY_MARKS_H

#include "src/report/report.h"

/* With at most `rows` zones. Prints nothing for a program that said nothing. */
void lp_summarise_marks(const struct lp_report *report, size_t rows, struct lp_screen screen,
                        FILE *out);

#endif
