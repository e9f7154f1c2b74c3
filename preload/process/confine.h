/* confine.h: a program that filters its own system calls must not be hurt by what we do afterwards.
 */
#ifndef LP_PROCESS_CONFINE_H
#define LP_PROCESS_CONFINE_H

#include "preload/core/guest.h"

/* Call before the program installs a seccomp filter; 0 is strict mode. Preserves errno. */
void lp_confine_before_filter(uint64_t filter_address);

/* Whether it may have installed one that nobody has examined, so that we make no system call. */
bool lp_confine_is_hushed(void);

/* The same, or it has installed one that might kill it if we mapped a pool. */
bool lp_confine_has_filter(void);

#endif
