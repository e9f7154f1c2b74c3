/* fit.h: checks a layout against a live Lua, and adapts it to a modified one.
 *
 * Each structure is taken to be the stock one with bytes inserted at one place. A guess is
 * accepted when the values under it agree with each other as only Lua's own would. No Lua code
 * runs. `memory` is checked, never NULL.
 */
#ifndef LP_LUA_FIT_H
#define LP_LUA_FIT_H

#include "src/lua/family.h"

/* Raises layout->trust as far as the state's frames give evidence. Returns false if they
 * contradict every guess, which for a running state may only mean that it moved meanwhile. */
bool lp_lua_fit(struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t state,
                bool yielded);

/* The same for one closure, once the state is trusted. */
bool lp_lua_fit_function(struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t closure);

/* Whether the fit found bytes inserted before a state's first pointer. It cannot tell from one
 * state whether they come before or after the status. */
bool lp_lua_status_may_have_moved(const struct lp_lua_layout *layout);

#endif
