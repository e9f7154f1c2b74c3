/* summary_zones.h: the summary's table of the zones that the program marked. */
#ifndef LP_REPORT_SUMMARY_ZONES_H
#define LP_REPORT_SUMMARY_ZONES_H

#include "src/report/report.h"

/* The `rows` longest, as a tree. Prints nothing without zones. */
void lp_summarise_zones(const struct lp_report *report, size_t rows, struct lp_screen screen,
                        FILE *out);

#endif
