/* filters.h: whether this thread is under a seccomp filter that nobody has examined.
 *
 * A filter cannot be read back, and an inline system call installs one past our wrappers. But the
 * kernel counts them. The count of those that are known to spare our calls starts as the
 * launcher's own, and is handed down at the head of LP_POOLS_VARIABLE.
 */
#ifndef LP_PRELOAD_PROCESS_FILTERS_H
#define LP_PRELOAD_PROCESS_FILTERS_H

#include <stdbool.h>

/* This thread's count, by calls that the loader makes too. Changes errno. */
unsigned lp_filters_count(void);

/* Those that are known to be harmless. */
unsigned lp_filters_trusted(void);
void lp_filters_trust(unsigned count);

/* The program is about to install one more that is harmless. */
void lp_filters_trust_another(void);

#endif
