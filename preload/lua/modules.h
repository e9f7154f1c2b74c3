/* modules.h: times the calls that `require` makes. One that raises an error is not recorded.
 *
 * A program that requires "luaprof" has asked for us, and only then is its Lua changed: the folder
 * of our modules is added to package.cpath, so that they are found under any prefix.
 */
#ifndef LP_PRELOAD_LUA_MODULES_H
#define LP_PRELOAD_LUA_MODULES_H

#include "preload/lua/runtime.h"
#include "src/lua/require.h"

/* For a lua_call from Lua's own code: the module's name as a string object, or 0. */
LP_INLINE uint64_t lp_module_sought(uint64_t tagged_state, int arguments) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged_state)->layout);
    return layout->trust ? lp_lua_required(layout, tagged_state & LP_ADDRESS_MASK, arguments) : 0;
}

/* Such a call has returned. Preserves errno, unless the module is ours. */
void lp_module_record(uint64_t tagged_state, uint64_t name, uint64_t begin_stamp);

#endif
