/* runtimes.h: finds the Luas among the files that a process has loaded. */
#ifndef LP_INSPECT_RUNTIMES_H
#define LP_INSPECT_RUNTIMES_H

#include "cli/inspect/inspection.h"

/* Whether the file whose code starts at this mapping has a Lua. If so, the caller frees the
 * runtime's `file`. */
bool lp_runtime_in(const struct lp_maps *maps, const struct lp_mapping *code,
                   struct lp_found_runtime *runtime);

/* Fills `runtimes`, from `maps`. */
void lp_find_runtimes(struct lp_inspection *inspection);

#endif
