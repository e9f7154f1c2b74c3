/* search.h: finds main threads in the pages that a process has written to. */
#ifndef LP_INSPECT_SEARCH_H
#define LP_INSPECT_SEARCH_H

#include "cli/inspect/inspection.h"

/* Fills `mains`, for the Luas in `runtimes`. */
void lp_find_mains(struct lp_inspection *inspection);

#endif
