/* stdio.h: sees the reads and writes that stdio makes inside glibc. */
#ifndef LP_PRELOAD_WAITS_STDIO_H
#define LP_PRELOAD_WAITS_STDIO_H

/* In the constructor or an attachment's start. If it fails, the launcher still names the longer
 * waits from outside. */
void lp_stdio_watch(void);

#endif
