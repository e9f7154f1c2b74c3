/* start.h: what a recording needs set up once, whether it starts with the program or later. */
#ifndef LP_PRELOAD_START_H
#define LP_PRELOAD_START_H

/* First in an attachment's start. */
void lp_prepare_for_attachment(void);

/* In the constructor or an attachment's start, with a session open. Joins the calling thread. */
void lp_follow_threads_and_forks(void);

#endif
