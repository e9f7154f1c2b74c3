/* reach.h: keeps the loader from complaining, in programs that this process starts, once our
 * library is out of their reach. */
#ifndef LP_REACH_H
#define LP_REACH_H

#include <stdbool.h>

/* Takes `library`, which is ours, out of LD_PRELOAD in place. */
void lp_leave_environment(const char *library);
bool lp_has_left_environment(void);

/* execve, from then on: an environment that the program copied earlier still names the library. */
int lp_execute_without_us(const char *path, char *const *arguments, char *const *environment);

#endif
