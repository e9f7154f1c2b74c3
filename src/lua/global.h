/* global.h: a Lua's global state: its heap, its collector, and which coroutines still exist.
 *
 * These offsets are the stock ones. Where a host has moved them the values fail their checks, and
 * the answer is that nothing is known. `memory` is checked, never NULL.
 */
#ifndef LP_LUA_GLOBAL_H
#define LP_LUA_GLOBAL_H

#include "src/lua/family.h"

struct lp_lua_global {
    const struct lp_lua_layout *layout;
    uint64_t address;
    const struct lp_global_fields *fields; /* NULL if they are unknown */
};

struct lp_lua_global lp_lua_global_at(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                      uint64_t address);

/* In 5.1 and LuaJIT the main thread lies just before its global state. */
static inline bool lp_lua_is_main_thread(uint64_t global, uint64_t state) {
    return state < global && global - state <= 256;
}

/* The bytes in use, or 0. */
uint64_t lp_lua_heap_bytes(struct lp_lua_global global, struct lp_memory *memory);

/* A value that changes with each collection that can free any object. Minor collections, which
 * leave old objects alone, do not change it. */
uint64_t lp_lua_collection_sign(struct lp_lua_global global, struct lp_memory *memory);

/* An object has been freed, if it was garbage at first, once the sign has changed this often. */
#define LP_SIGNS_TO_FREE 3

/* From 5.2, freeing a coroutine resets its CallInfo, so a look at it tells whether it exists. */
static inline bool lp_lua_shows_freeing(const struct lp_lua_layout *layout) {
    return layout->call[LP_CI_NEXT] != 0;
}

bool lp_lua_is_suspended(struct lp_lua_global global, struct lp_memory *memory, uint64_t state);

/* A walk along the collector's list. Start it with lp_lua_first_object. */
struct lp_lua_objects {
    uint64_t at;
    uint64_t left; /* objects that it may still visit; the caller sets it */
    bool whole;    /* it has reached the end of the list */
};

/* The head of the list, after checking the first objects on it; or 0. */
uint64_t lp_lua_first_object(struct lp_lua_global global, struct lp_memory *memory);

/* The next coroutine on the list, or 0. Here `memory` may be NULL while the Lua is not running. */
uint64_t lp_lua_next_thread(struct lp_lua_global global, struct lp_memory *memory,
                            struct lp_lua_objects *objects);

#endif
