/* confine.h: a program that restricts itself must not be hurt by what we do afterwards. */
#ifndef LP_CONFINE_H
#define LP_CONFINE_H

#include "preload/guest.h"

/* Call before the program installs a seccomp filter; 0 is strict mode. Preserves errno. */
void lp_confine_before_filter(uint64_t filter_address);

#endif
