/* wording.h: the words for a report's findings and verdict, which every medium shares.
 *
 * Each text is for the caller to free, and is not yet clean for any medium.
 */
#ifndef LP_REPORT_WORDING_H
#define LP_REPORT_WORDING_H

#include "src/report/report.h"

/* What was looked for and found, and what could not be judged. */
char *lp_verdict_text(const struct lp_report *report);

/* "3 times, 254 ms, worst 85 ms" */
char *lp_finding_figures(const struct lp_finding *finding);

/* What a stall did, or what was seen of a leak. */
char *lp_finding_cause(struct lp_lens *lens, const struct lp_finding *finding);

/* "45 ms CPU in render app.lua:7", "308 ms in 100 × nanosleep at poll app.lua:6" */
char *lp_part_text(struct lp_lens *lens, const struct lp_part *part);

/* The parts that take a tenth of the whole or more, on one line. */
char *lp_parts_text(struct lp_lens *lens, const struct lp_parts *parts, uint64_t whole_ns);

/* How many those are. */
size_t lp_large_parts(const struct lp_parts *parts, uint64_t whole_ns);

/* A line of figures each; NULL if there is nothing worth a line. */
char *lp_latency_text(const struct lp_latency *latency);
char *lp_turns_text(const struct lp_report *report);
char *lp_start_up_text(struct lp_report *report);
char *lp_modules_text(const struct lp_modules *modules);

#endif
