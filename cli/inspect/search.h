/* internal.h: the steps of lp_inspection_open. */
#ifndef LP_INSPECT_INTERNAL_H
#define LP_INSPECT_INTERNAL_H

#include "cli/inspect/inspect.h"

/* runtimes.c: fills `runtimes` from the mapped files. */
void lp_find_runtimes(struct lp_inspection *inspection);

/* search.c: fills `mains` from the writable memory. */
void lp_find_mains(struct lp_inspection *inspection);

#endif
