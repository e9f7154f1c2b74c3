/* allocating.h: where a state is while its Lua calls the allocator or the collector.
 *
 * Lua saves its position only as far as an error would need it. So the innermost frame may lack its
 * pc, or have an old one. `memory` may be NULL for a state that lp_lua_is_steady has passed.
 */
#ifndef LP_LUA_ALLOCATING_H
#define LP_LUA_ALLOCATING_H

#include "src/lua/running.h"

struct lp_allocating {
    struct lp_lua_walk walk;
    /* If the innermost frame is a Lua function's whose pc may be unsaved: its bytecode. */
    uint64_t code, code_size;
    uint32_t trace; /* the compiled trace that runs, or 0 */
    bool is_sound;  /* else the frames may be half made, and must be read through probes */
};

/* Only LuaJIT needs `offsets`. */
struct lp_allocating lp_lua_allocating(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                       struct lp_jit_offsets offsets, uint64_t state);

/* Whether a PUC Lua that will go on at `pc`, within the bytecode, is at an instruction that makes a
 * table or a closure without saving its pc. */
bool lp_lua_is_hasty(const struct lp_lua_layout *layout, struct lp_memory *memory,
                     const struct lp_allocating *at, uint64_t pc);

/* While it moves a state's stack, Lua from 5.4.5 keeps offsets in place of the frames' pointers.
 * This memory reads through those. */
struct lp_moving_stack {
    struct lp_memory memory, *inner;
    uint64_t start, size;
};

struct lp_moving_stack lp_lua_moving_stack(const struct lp_lua_layout *layout,
                                           struct lp_memory *memory, uint64_t state);

#endif
