/* inspect.h: finds the Luas of a running process, their states and their coroutines, by reading
 * its memory. Nothing is loaded into it and it is never stopped, so all that is read is checked.
 */
#ifndef LP_INSPECT_H
#define LP_INSPECT_H

#include "cli/inspect/inspection.h"
#include "cli/process/namer.h"

/* Finds the runtimes and their global states, which may take a search of all the heap. Returns 0,
 * or the errno with which the process cannot be read. Free it in either case. */
int lp_inspection_open(struct lp_inspection *inspection, pid_t pid);

/* Fills `states` afresh, as quickly as it can. Stacks are ids in the cache's names. */
void lp_inspection_list(struct lp_inspection *inspection, struct lp_namer *namer);

void lp_inspection_free(struct lp_inspection *inspection);

#endif
