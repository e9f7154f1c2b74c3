/* library.h: finds the library that is loaded into the target. */
#ifndef LP_LAUNCH_LIBRARY_H
#define LP_LAUNCH_LIBRARY_H

/* An absolute path that LD_PRELOAD can hold, for the caller to free. Returns NULL if there is
 * none, and then sets `*problem`, also for the caller to free. */
char *lp_find_library(char **problem);

/* The folder of the modules for Lua that go with that library, for the caller to free; or NULL. */
char *lp_find_modules(const char *library);

#endif
