/* lock.h: keeps forks apart from our walks of the loader's list.
 *
 * dl_iterate_phdr holds a lock that glibc does not reset in a child. One that was forked during
 * another thread's walk would hang at its next dlopen, or in our next walk. So each waits for the
 * other, though not without end.
 */
#ifndef LP_PRELOAD_LOADER_LOCK_H
#define LP_PRELOAD_LOADER_LOCK_H

/* Constructor only. */
void lp_loader_watch_forks(void);

/* Around walks, once other threads may be running. They do not nest, and keep errno. */
void lp_loader_walk_begin(void);
void lp_loader_walk_end(void);

/* Sleeps for 50 us, and keeps errno. */
void lp_nap(void);

#endif
