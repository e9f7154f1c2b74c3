/* progress.h: one line on standard error, if that is a terminal, that says what takes so long. */
#ifndef LP_CLI_PROGRESS_H
#define LP_CLI_PROGRESS_H

/* Replaces the line; NULL erases it. */
void lp_progress_show(const char *text);

/* From now on, work that lasts shows its progress. */
void lp_progress_begin(void);

/* For work that has done `part` of `what`; 1 erases the line. A part below 0 is unknown. */
void lp_progress(const char *what, double part);

/* The same, for lp_recording. */
void lp_progress_of_replay(double part);

#endif
