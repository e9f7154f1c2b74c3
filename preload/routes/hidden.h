/* hidden.h: has the launcher find the functions of a Lua without symbols (src/wire/answers.h). */
#ifndef LP_PRELOAD_ROUTES_HIDDEN_H
#define LP_PRELOAD_ROUTES_HIDDEN_H

#include "src/elf/elf.h"

/* If the loaded object has a Lua, completes `api`, which holds what it exports. Returns NULL, or
 * why that Lua's functions are unknown; the text lasts until the next call. Under the loader's
 * lock. */
const char *lp_hidden_find(const struct lp_elf *elf, const char *path, struct lp_lua_api *api);

/* One of those reasons, which may not hold at the next attachment. */
#define LP_UNANSWERED "it has no symbols, and luaprof did not search it in time"

#endif
