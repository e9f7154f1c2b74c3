/* reach.h: keeps the loader from complaining, in programs that this process starts, once our
 * library is out of their reach. */
#ifndef LP_REACH_H
#define LP_REACH_H

/* Takes `library`, which is ours, out of LD_PRELOAD in place. */
void lp_leave_environment(const char *library);

#endif
