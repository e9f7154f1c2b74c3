/* interpose.h: our exports of Lua's functions, which catch calls bound by the dynamic linker. */
#ifndef LP_PRELOAD_ROUTES_INTERPOSE_H
#define LP_PRELOAD_ROUTES_INTERPOSE_H

/* Withdraws the exports that stand in front of nothing, so that a program that looks one up finds
 * what it would find alone. Libraries loaded later are then patched. Constructor only. */
void lp_interpose_trim(void);

/* With no recording to join, withdraws them all. Calls that are already bound to them are
 * forwarded. Constructor only. */
void lp_interpose_retire(void);

#endif
