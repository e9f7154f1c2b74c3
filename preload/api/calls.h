/* calls.h: luaprof.h's table, as this library implements it. */
#ifndef LP_PRELOAD_API_CALLS_H
#define LP_PRELOAD_API_CALLS_H

#define LUAPROF_DISABLE /* we are not among those who call */
#include "api/luaprof.h"
#include "preload/core/guest.h"

extern LP_HIDDEN const struct luaprof_calls lp_api_calls;

#endif
