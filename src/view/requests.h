/* requests.h: what the page shows of each task's requests (viewer/requests.js). */
#ifndef LP_VIEW_REQUESTS_H
#define LP_VIEW_REQUESTS_H

#include "src/report/report.h"

void lp_view_add_requests(cJSON *facts, struct lp_report *report);

#endif
