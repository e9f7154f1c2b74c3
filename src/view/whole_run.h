/* whole_run.h: lets the sheet of a window show the findings of the whole run.
 *
 * The two replays number their texts, functions and stacks differently, so each is found again by
 * what it is, or added.
 */
#ifndef LP_VIEW_WHOLE_RUN_H
#define LP_VIEW_WHOLE_RUN_H

#include "src/report/report.h"

/* Swaps the findings and stalls of two concluded reports, and moves those that `window` gets into
 * its names, with their source lines. Afterwards `whole` is only fit to be freed. */
void lp_view_adopt_findings(struct lp_report *window, struct lp_report *whole);

#endif
