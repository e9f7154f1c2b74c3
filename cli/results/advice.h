/* advice.h: the last line of a summary, with the command to run next. */
#ifndef LP_RESULTS_ADVICE_H
#define LP_RESULTS_ADVICE_H

#include "cli/options/options.h"

/* The command repeats the options and the window that shaped the report, so it shows the same
 * findings. Prints nothing unless the recording at `path` can be read again. */
void lp_print_advice(struct lp_report *report, const struct lp_options *options,
                     struct lp_window window, const char *path, struct lp_screen screen, FILE *out);

#endif
