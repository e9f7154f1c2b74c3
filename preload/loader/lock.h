/* lock.h: keeps forks apart from our walks of the loader's list.
 *
 * dl_iterate_phdr holds a lock that glibc does not reset in a child. One that was forked during
 * another thread's walk would hang at its next dlopen, or in our next walk. So each waits for the
 * other, though not without end.
 */
#ifndef LP_PRELOAD_LOADER_LOCK_H
#define LP_PRELOAD_LOADER_LOCK_H

#include <link.h>

typedef int lp_object_visitor(struct dl_phdr_info *info, size_t size, void *data);

/* dl_iterate_phdr as glibc has it. One thread walks at a time, and may nest walks, which all see
 * the same objects. Only the program has an empty name, and dlpi_adds counts objects. */
void lp_loader_walk(lp_object_visitor *visit, void *data);

/* Constructor only. */
void lp_loader_watch_forks(void);

/* Around walks, once other threads may be running. They do not nest, and keep errno. */
void lp_loader_walk_begin(void);
void lp_loader_walk_end(void);

/* Sleeps for 50 us, and keeps errno. */
void lp_nap(void);

/* A seccomp filter may kill for a futex, so naps spin from now on. */
void lp_nap_forbid_futex(void);

#endif
