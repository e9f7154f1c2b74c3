/* memory_wording.h: the words for the collector, allocations and growth, as wording.h has them. */
#ifndef LP_REPORT_MEMORY_WORDING_H
#define LP_REPORT_MEMORY_WORDING_H

#include "src/report/report.h"

/* For growth, or the collector's share of the CPU time. */
char *lp_memory_figures(const struct lp_finding *finding);

/* For those, and for a stall of the collector. */
char *lp_memory_cause(struct lp_lens *lens, const struct lp_finding *finding);

/* Sentences that end the verdict, each after a space; may be empty. */
char *lp_memory_verdict(const struct lp_report *report);

/* "allocated most: pack a.lua:3 (80%) · log a.lua:9 (12%, 4 samples)", with as many lines as fit
 * `width`. NULL if memory was not measured, and nothing can be said. */
char *lp_allocators_text(struct lp_report *report, size_t width);

bool lp_has_memory_finding(const struct lp_report *report);

/* A line of figures; NULL unless memory matters in this run. */
char *lp_memory_text(const struct lp_report *report);

#endif
