/* thread.h: what a lua_State says of its own life. `memory` is checked, never NULL, and the layout
 * is trusted at least as far as the state. */
#ifndef LP_LUA_THREAD_H
#define LP_LUA_THREAD_H

#include "src/lua/walk.h"

bool lp_lua_is_thread(const struct lp_lua_layout *layout, struct lp_memory *memory,
                      uint64_t object);

bool lp_lua_has_frames(const struct lp_lua_layout *layout, struct lp_memory *memory,
                       uint64_t state);

/* Whether it is running, or waiting for one that it resumed. */
bool lp_lua_is_active(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t state);

/* An address on the C stack that runs an active state, lower for one that runs inside another.
 * 0 for a PUC state that is in no protected call. */
uint64_t lp_lua_c_frame(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        uint64_t state);

/* The word that holds that address. LuaJIT has two flags in its low bits, the first for a resume.
 */
uint64_t lp_lua_c_frame_field(const struct lp_lua_layout *layout, uint64_t state);

/* Whether the innermost entry into an active state of LuaJIT was a resume. */
bool lp_jit_was_resumed(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        uint64_t state);

/* The coroutine that an active state waits for, or 0. It is found if the C function that resumed
 * it has it among its values or upvalues, as coroutine.resume and coroutine.wrap do. In LuaJIT it
 * is otherwise the one that runs. */
uint64_t lp_lua_resumed_by(const struct lp_lua_layout *layout, struct lp_memory *memory,
                           uint64_t state);

/* The state that LuaJIT entered last, of those that share `state`'s global state; or 0. */
uint64_t lp_jit_current(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        uint64_t state);

/* The function that a state without frames would start with; LP_FRAME_BAD if it has finished. */
struct lp_lua_frame lp_lua_pending_body(const struct lp_lua_layout *layout,
                                        struct lp_memory *memory, uint64_t state);

#endif
