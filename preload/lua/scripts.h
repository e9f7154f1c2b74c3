/* scripts.h: tells the launcher which state a thread runs, and which code a state loads, since it
 * is named after its first.
 */
#ifndef LP_PRELOAD_LUA_SCRIPTS_H
#define LP_PRELOAD_LUA_SCRIPTS_H

#include "preload/lua/runtime.h"

/* After lua_load has succeeded with this chunk name, which may be NULL. Preserves errno. */
void lp_script_loaded(uint64_t tagged_state, const char *chunk_name);

/* The global state that this thread has last told of entering. */
extern LP_HIDDEN LP_THREAD_LOCAL uint64_t lp_entered_global;

void lp_write_entered(uint64_t global);

/* For a call from the host into a state. Outside a write. */
static inline void lp_note_entered(uint64_t tagged_state) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged_state)->layout);
    uint64_t global =
        layout->trust ? lp_lua_global(layout, NULL, tagged_state & LP_ADDRESS_MASK) : 0;
    if (LP_UNLIKELY(global != lp_entered_global)) lp_write_entered(global);
}

/* After a state has been closed, since the next may take its address. */
void lp_scripts_forget_state(void);

#endif
