/* spin.h: the line of a loop that never says where it is.
 *
 * Lua 5.1, 5.4, 5.5 and LuaJIT's interpreter keep their position in a register, and store it only
 * for what may call or fail. In `while true do end` the stored position is that of an earlier line.
 * Lua 5.2 and 5.3 store every position, but one that was just jumped to reads as the one before.
 */
#ifndef LP_LUA_SPIN_H
#define LP_LUA_SPIN_H

#include "src/lua/walk.h"

/* For a Lua frame that runs: the pc of a loop that it can have reached and can go round without a
 * call. 0 if there is none, or if its own pc is in one. `memory` is checked, never NULL. */
uint64_t lp_lua_silent_loop(const struct lp_lua_layout *layout, struct lp_memory *memory,
                            struct lp_lua_frame frame);

#endif
