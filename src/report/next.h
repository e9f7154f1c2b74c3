/* next.h: the one command that best follows a summary. */
#ifndef LP_REPORT_NEXT_H
#define LP_REPORT_NEXT_H

#include "src/report/report.h"

/* Such as "report --weight live" or "view", for the caller to free. It is quoted for a shell, and
 * lacks the program's name and the recording. */
char *lp_next_command(struct lp_report *report);

#endif
