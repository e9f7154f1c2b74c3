/* hottest.h: tables of the spots that cost most. */
#ifndef LP_REPORT_HOTTEST_H
#define LP_REPORT_HOTTEST_H

#include "src/report/printer.h"

/* The first `rows` spots. */
void lp_print_hottest(struct lp_printer *printer, size_t rows);

/* For the summary: at most `rows` of `spots`, and only those that matter. Unless that leaves none,
 * an empty line comes first. */
void lp_summarise_spots(struct lp_printer *printer, struct lp_spots spots, size_t rows);

#endif
