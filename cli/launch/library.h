/* library.h: finds the library that is loaded into the target. */
#ifndef LP_LAUNCH_LIBRARY_H
#define LP_LAUNCH_LIBRARY_H

/* An absolute path that LD_PRELOAD can hold, for the caller to free. Returns NULL if there is
 * none, and then sets `*problem`, also for the caller to free. */
char *lp_find_library(char **problem);

#endif
