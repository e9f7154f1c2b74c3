/* roots.h: finds a Lua's states with nothing to start from, in memory that may be changing.
 *
 * A main thread is one allocation with its global state, and each points to the other. The global
 * state heads the collector's list, which holds every coroutine that has not been freed.
 */
#ifndef LP_LUA_ROOTS_H
#define LP_LUA_ROOTS_H

#include "src/lua/family.h"

#define LP_MAIN_REACH 1024 /* the bytes that lp_lua_main_signature looks at */

/* What must hold of any thread's first 16 bytes, in any Lua: a quick test for a search. */
LP_INLINE bool lp_lua_may_be_thread(const uint8_t *bytes) {
    return (bytes[8] == LP_T_THREAD) | (bytes[9] == LP_JIT_THREAD) | (bytes[5] == LP_JIT_THREAD);
}

/* If `bytes`, a copy of the memory at `address`, look like a main thread: its global state.
 * Else 0. */
uint64_t lp_lua_main_signature(enum lp_lua_family family, const uint8_t *bytes, uint64_t address);

/* Whether a main thread's state is in use. A closed one may lie unchanged in freed memory. */
bool lp_lua_is_open(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t main);

/* A walk along a list that the collector may be freeing. It ends on any input. */
struct lp_lua_census {
    uint64_t main, global, at;
    uint64_t steps, landmark; /* to notice a circle */
    bool whole;               /* it has reached the oldest object, not just a NULL */
};

struct lp_lua_census lp_lua_census(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                   uint64_t main);

/* The next coroutine, or 0 at the end. */
uint64_t lp_lua_census_next(const struct lp_lua_layout *layout, struct lp_memory *memory,
                            struct lp_lua_census *census);

#endif
