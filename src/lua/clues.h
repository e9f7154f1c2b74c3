/* clues.h: what a loaded function tells of the text that it was compiled from. */
#ifndef LP_LUA_CLUES_H
#define LP_LUA_CLUES_H

#include "src/lua/function.h"
#include "src/wire/descriptions.h"

/* Returns their number, which is 0 for stripped code. They are the same for the same text in every
 * process. A large function gives a selection. `memory` is checked, never NULL. */
size_t lp_lua_clues(const struct lp_lua_layout *layout, struct lp_memory *memory,
                    const struct lp_lua_function *function, struct lp_clue out[LP_MAX_CLUES]);

#endif
