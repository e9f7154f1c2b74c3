/* describe.h: describes Lua stacks, with their functions and sources, to the launcher.
 *
 * What the thread's cache holds is not described again. All of these are called within a write, and
 * give place 0 on failure. They may change errno.
 */
#ifndef LP_PRELOAD_LUA_DESCRIBE_H
#define LP_PRELOAD_LUA_DESCRIBE_H

#include "preload/core/cache.h"
#include "preload/core/probe.h"
#include "preload/core/thread.h"
#include "preload/lua/runtime.h"
#include "src/lua/modules.h"

static inline uint64_t lp_first_key(enum lp_key_kind kind, const struct lp_lua_layout *layout) {
    uint64_t loads = atomic_load_explicit(&lp_runtimes.loads, memory_order_relaxed);
    return (loads << 8 | layout->trust << 4 | kind) * UINT64_C(0x9e3779b97f4a7c15);
}

extern LP_HIDDEN struct lp_closure_index lp_closures;

/* What stands for a frame's function in a key. The closures of one prototype are one function. */
LP_INLINE uint64_t lp_function_key(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                   struct lp_lua_frame frame) {
    if (frame.kind != LP_FRAME_LUA) return lp_lua_c_key(layout, memory, &lp_closures, frame);
    return lp_lua_reference(layout, memory, frame.function + layout->closure);
}

/* One description in progress. */
struct lp_description {
    struct lp_probe probe;
    struct lp_lua_layout layout;
    uint64_t state;
    bool broken;       /* a record found no room */
    bool key_is_stale; /* `lp_closures` has changed since the stack's key was made */
};

/* Checks the runtime's layout against the state, as far as that is still needed. `whole` says that
 * the state is certainly consistent, so that a misfit is the layout's. */
bool lp_describe_start(struct lp_description *task, uint64_t tagged, bool yielded, bool whole);

/* Keeps what a further check of the task's layout has learnt, and returns `fits`. */
bool lp_describe_note_fit(struct lp_runtime *runtime, const struct lp_description *task, bool fits,
                          bool whole);

/* The same for a walk of a whole stack. Sets `known` once the runtime's own layout reads such. */
void lp_describe_note_walk(struct lp_runtime *runtime, const struct lp_description *task,
                           bool readable, _Atomic bool *known);

/* A stack is its beginning, its frames from the innermost, and its end, which returns its place. */
bool lp_describe_stack_begin(void);
bool lp_describe_frame(struct lp_description *task, struct lp_lua_frame frame,
                       struct lp_lua_frame caller);
unsigned lp_describe_stack_end(struct lp_description *task, struct lp_long_stack_end end,
                               uint64_t key);

#endif
