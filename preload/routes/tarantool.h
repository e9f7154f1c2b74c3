/* tarantool.h: hooks the functions in which Tarantool switches fibers and raises errors. */
#ifndef LP_PRELOAD_ROUTES_TARANTOOL_H
#define LP_PRELOAD_ROUTES_TARANTOOL_H

#include "preload/lua/runtime.h"

#define LP_TARANTOOL_PATCHES 2

/* Does nothing unless the runtime is Tarantool's. Its jumps take the edits from `first_edit` on. */
void lp_tarantool_install(struct lp_runtime *runtime, size_t first_edit);

#endif
