/* function.h: what a Lua closure says of itself. `memory` is checked, never NULL. */
#ifndef LP_LUA_FUNCTION_H
#define LP_LUA_FUNCTION_H

#include "src/lua/family.h"

/* In `shape`: the function defines others. The remaining bits tell apart functions that start on
 * the same line, and are the same in every process. */
#define LP_SHAPE_HAS_CHILDREN 1u

struct lp_lua_function {
    uint64_t proto, code;
    uint64_t source; /* the string object; 0 when stripped */
    uint32_t code_size, shape;
    int32_t defined, last_defined;
};

/* Returns false unless `closure` leads to a consistent prototype. */
bool lp_lua_function(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t closure,
                     struct lp_lua_function *function);

/* The number of the instruction before `pc`, or -1 if `pc` is not in the function. */
int32_t lp_lua_position(const struct lp_lua_function *function, uint64_t pc);

/* The line of an instruction, or 0 if it is unknown. */
int32_t lp_lua_line(const struct lp_lua_layout *layout, struct lp_memory *memory,
                    const struct lp_lua_function *function, int32_t position);

/* The address of a string object's text, or 0 if `string` is not one. */
uint64_t lp_lua_text(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t string);

#endif
