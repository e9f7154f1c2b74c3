/* discover.h: finds the Luas among the loaded objects, and keeps the table of lua/runtime.h in step
 * with the loader's list. */
#ifndef LP_PRELOAD_ROUTES_DISCOVER_H
#define LP_PRELOAD_ROUTES_DISCOVER_H

/* Hooks the Luas that are loaded, and those that will be. In the constructor or an attachment's
 * start. */
void lp_discover_start(void);

/* Without a recording, only lists them, for our exports to forward to. Constructor only. */
void lp_discover_list(void);

/* Notes that the table needs no refresh before a call is forwarded. Constructor only. */
void lp_discover_complete(void);

/* Brings the table up to date. Takes the loader's lock, so not from a signal handler. */
void lp_discover_refresh(void);

#endif
