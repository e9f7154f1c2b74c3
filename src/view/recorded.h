/* recorded.h: makes a sheet of a recording, in two replays. */
#ifndef LP_VIEW_RECORDED_H
#define LP_VIEW_RECORDED_H

#include "src/record/reader.h"
#include "src/report/report.h"
#include "src/view/sheet.h"

#define LP_VIEW_LIMITS ((struct lp_limits){1200000, 5000, 5000})

/* Returns NULL, or what is wrong with the recording, for the caller to free. */
char *lp_sheet_of_recording(struct lp_sheet *sheet, struct lp_recording *recording,
                            struct lp_window window, struct lp_analysis_options options,
                            struct lp_limits limits);

/* The parts that come from the report: the run, its findings, and the names. */
void lp_sheet_add_report(struct lp_sheet *sheet, struct lp_report *report);

#endif
