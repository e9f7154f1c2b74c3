/* confine.h: a program that filters its own system calls must not be hurt by what we do afterwards.
 */
#ifndef LP_PRELOAD_PROCESS_CONFINE_H
#define LP_PRELOAD_PROCESS_CONFINE_H

#include "preload/core/guest.h"

/* Call these before the system calls of their names, with the first arguments. `caller` is in the
 * code that makes the call. They preserve errno. */
void lp_confine_before_prctl(int option, long a, long b, const void *caller);
void lp_confine_before_seccomp(unsigned operation, unsigned flags, long filter);

#endif
