/* confine.h: a program that filters its own system calls must not be hurt by what we do afterwards.
 */
#ifndef LP_PRELOAD_PROCESS_CONFINE_H
#define LP_PRELOAD_PROCESS_CONFINE_H

#include "preload/core/guest.h"

/* Call before the program installs a seccomp filter; 0 is strict mode. Preserves errno. */
void lp_confine_before_filter(uint64_t filter_address);

#endif
