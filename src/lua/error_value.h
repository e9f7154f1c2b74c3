/* error_value.h: puts the value of an error into words, without calling Lua.
 *
 * `memory` is checked, never NULL, and the layout is trusted as far as functions.
 */
#ifndef LP_LUA_ERROR_VALUE_H
#define LP_LUA_ERROR_VALUE_H

#include "src/lua/tables.h"
#include "src/wire/names.h"

/* The address of the value that a state has failed with. */
static inline uint64_t lp_lua_error_slot(const struct lp_lua_layout *layout,
                                         struct lp_memory *memory, uint64_t state) {
    return lp_peek(memory, state + layout->state[LP_L_TOP], 8) - lp_lua_value_size(layout);
}

/* Sets `object`, `form` and `is_cut`. Tables are looked into only if `tables` has a form. */
void lp_lua_read_error(struct lp_tables *tables, uint64_t value, struct lp_long_failure *failure,
                       char text[LP_MAX_MESSAGE]);

#endif
