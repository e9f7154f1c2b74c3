/* discover.h: finds a Lua function that no stack has shown yet, from where an interpreter was in
 * it.
 */
#ifndef LP_PROCESS_DISCOVER_H
#define LP_PROCESS_DISCOVER_H

#include "cli/process/stacks.h"

/* Adds the function to the view's `code`, and returns its range; or NULL. `pc` is the value that
 * lies in that range. `values` are others that PUC Lua's loop held, among them the closure. */
const struct lp_code_range *lp_discover_function(const struct lp_lua_view *view, uint64_t pc,
                                                 const uint64_t *values, size_t count);

#endif
