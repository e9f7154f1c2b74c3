/* internal.h: what the files of the inspection share. */
#ifndef LP_INSPECT_INTERNAL_H
#define LP_INSPECT_INTERNAL_H

#include "cli/inspect/inspect.h"

/* runtimes.c: fills `runtimes` from the mapped files. */
void lp_find_runtimes(struct lp_inspection *inspection);

/* search.c: fills `mains` from the writable memory. */
void lp_find_mains(struct lp_inspection *inspection);

/* list.c: of a lua_State. */
enum lp_found_status lp_found_status_of(const struct lp_lua_layout *layout,
                                        struct lp_memory *memory, uint64_t state);

#endif
