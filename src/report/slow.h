/* slow.h: finds what the slowest requests of a task did that the typical ones did not. */
#ifndef LP_REPORT_SLOW_H
#define LP_REPORT_SLOW_H

#include "src/report/requests.h"

/* After the finish: adds a finding for each task and cause, and one for each stuck place. */
void lp_find_slow(struct lp_requests *requests, struct lp_findings *findings);

#endif
