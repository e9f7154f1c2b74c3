/* json_memory.h: the members of the JSON report that tell of memory. */
#ifndef LP_REPORT_JSON_MEMORY_H
#define LP_REPORT_JSON_MEMORY_H

#include "src/report/report.h"

/* `gc` and `memory`. A figure that was not measured is null. */
void lp_json_add_memory(cJSON *head, const struct lp_report *report);

/* For a finding of any kind: adds what one about memory has. */
void lp_json_add_memory_finding(cJSON *item, const struct lp_report *report,
                                const struct lp_finding *finding);

/* The value of `allocations`. */
void lp_json_write_allocations(const struct lp_report *report, FILE *out);

#endif
