/* running.h: where a LuaJIT state is while it runs.
 *
 * Its interpreter and its compiled traces keep their position in registers, so the state's own
 * `base` holds only while it is in C. `memory` is checked, never NULL.
 */
#ifndef LP_LUA_RUNNING_H
#define LP_LUA_RUNNING_H

#include "src/lua/walk.h"

/* Offsets from the global state, learnt on the way. Start them at 0. */
struct lp_jit_offsets {
    uint16_t base, traces;
};

enum lp_jit_work { LP_JIT_RUNS_LUA, LP_JIT_COLLECTS, LP_JIT_COMPILES };

struct lp_jit_position {
    struct lp_lua_walk walk;
    enum lp_jit_work work;
    bool estimated; /* the innermost frame may have returned already */
};

struct lp_jit_position lp_jit_position(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                       struct lp_jit_offsets *offsets, uint64_t state);

/* The walk of a state whose thread is inside a call to C, which a compiled trace may have made. */
struct lp_lua_walk lp_lua_walk_in_call(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                       uint64_t state);

#endif
