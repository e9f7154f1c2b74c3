/* tarantool.h: hooks the function in which Tarantool switches fibers. */
#ifndef LP_PRELOAD_ROUTES_TARANTOOL_H
#define LP_PRELOAD_ROUTES_TARANTOOL_H

#include "preload/lua/runtime.h"
#include "src/wire/attach.h"

/* Does nothing unless the runtime is Tarantool's. `edit` is as in patch.h. */
void lp_tarantool_install(struct lp_runtime *runtime, struct lp_edit *edit);

#endif
