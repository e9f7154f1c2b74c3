/* runtimes.h: finds the Luas among the files that a process has loaded. */
#ifndef LP_INSPECT_RUNTIMES_H
#define LP_INSPECT_RUNTIMES_H

#include "cli/inspect/inspection.h"

/* Fills `runtimes`, from `maps`. */
void lp_find_runtimes(struct lp_inspection *inspection);

#endif
