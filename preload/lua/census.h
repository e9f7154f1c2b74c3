/* census.h: which coroutines still exist when their state closes, or their process exits.
 *
 * Collection is invisible, and after lua_close it is too late to look. This is what tells a
 * leaked coroutine from one that the program dropped.
 */
#ifndef LP_PRELOAD_LUA_CENSUS_H
#define LP_PRELOAD_LUA_CENSUS_H

#include "preload/core/guest.h"
#include "src/lua/layout.h"

/* On entry to lua_close, on a ready thread. Preserves errno. */
void lp_census(const struct lp_lua_layout *layout, uint64_t global_address);

/* The same where the process exits from within `state`. That may be in a signal handler, so
 * nothing is trusted. */
void lp_census_at_exit(const struct lp_lua_layout *layout, uint64_t state);

#endif
