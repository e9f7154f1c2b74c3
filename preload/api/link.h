/* link.h: the calls of luaprof.h, and the errors that cut its zones short. */
#ifndef LP_API_LINK_H
#define LP_API_LINK_H

#include "preload/lua/runtime.h"

/* Gives our calls to an object that was built with luaprof.h. Under the loader's lock. */
void lp_api_link(const struct lp_elf *elf);

/* Makes a protected call of Lua's, and tells the launcher if it fails. It may never return. */
long lp_api_protected_call(enum lp_api hook, uint64_t tagged_state, long b, long c, long d, long e,
                           long f);

#endif
