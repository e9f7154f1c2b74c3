/* join.h: brings processes that are running already into a collector's recording. */
#ifndef LP_COLLECT_JOIN_H
#define LP_COLLECT_JOIN_H

#include "cli/collect/arrival.h"
#include "cli/collect/collector.h"

/* A collector with no pool and no command. Returns NULL, with errno, if perf events are refused
 * although they were asked for. */
struct lp_collector *lp_collector_new_empty(enum lp_scheduler_choice choice);

/* Records only the processes that are joined, and none that they start. Before any is. */
void lp_collector_leave_children(struct lp_collector *collector);

/* Makes a pool for an arrival in an empty memfd, which stays the caller's. Returns NULL, with
 * errno. */
struct lp_shared_pool *lp_collector_make_pool(const struct lp_collector *collector, int fd,
                                              uint32_t chunks);

/* The pool goes once no thread uses it. */
void lp_collector_release_pool(struct lp_shared_pool *pool);

/* Whether a file that some process has mapped is one of our pools. */
bool lp_collector_has_pool(const struct lp_collector *collector, dev_t device, uint64_t inode);

/* Trusts a process and its descendants from now on, and has the kernel follow their threads. This
 * takes a while, and so comes before the process is joined. */
void lp_collector_expect(struct lp_collector *collector, pid_t pid);

/* The process has ended, and its id may be given to a stranger. */
void lp_collector_forget(struct lp_collector *collector, pid_t pid);

/* Records the process from `since` on, with the coroutines that it had by then. No tick may have
 * come between. A process that was watched from outside may arrive again with an image. */
void lp_collector_join(struct lp_collector *collector, const struct lp_arrival *arrival);

/* The next process that has our library, or 0. `cursor` starts at 0. */
pid_t lp_collector_next_process(const struct lp_collector *collector, size_t *cursor);

#endif
