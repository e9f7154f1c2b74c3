/* stacks.h: reads the frames of a lua_State in another process, and turns them into a stack. */
#ifndef LP_PROCESS_STACKS_H
#define LP_PROCESS_STACKS_H

#include "cli/process/code.h"
#include "cli/process/namer.h"
#include "src/lua/running.h"

/* A state, and all that it takes to name its frames. */
struct lp_lua_view {
    struct lp_namer *namer;
    struct lp_whereabouts where;
    struct lp_map *known; /* frames by their addresses; empty it when code may have been loaded */
    struct lp_memory *memory;
    struct lp_lua_layout *layout;
    uint64_t state;
    struct lp_known_code *code; /* learns of each function that is described; may be NULL */
};

/* One reading of a stack, not yet described. */
struct lp_stack_reading {
    struct lp_lua_frame frames[LP_MAX_FRAMES + 1]; /* the one at `count` is an LP_FRAME_END */
    size_t count;
    size_t first; /* the frames before it were being entered or left */
    struct lp_jit_position position;
    bool yielded;
    size_t finalizing;          /* the frames before it run within the collector */
    uint64_t innermost_closure; /* in LuaJIT */
};

/* `jit` is NULL for a state that is known not to be the one that runs. */
void lp_stack_read(const struct lp_lua_view *view, struct lp_jit_offsets *jit,
                   struct lp_stack_reading *reading);

/* For a thread that is in the collector. `mark` is its slot's `pause_frame`. */
void lp_stack_note_collector(const struct lp_lua_view *view, uint64_t mark,
                             struct lp_stack_reading *reading);

/* A reading of a thread in a trace of LuaJIT has only the frame at the trace's base. This draws a
 * place in the trace by its likely cost, with the functions that are inlined there. */
void lp_stack_guess_in_trace(const struct lp_lua_view *view, struct lp_jit_offsets *jit,
                             uint32_t random, struct lp_stack_reading *reading);

/* The number in the view's `code` of the C function that is innermost, or 0. */
uint32_t lp_stack_callee(const struct lp_lua_view *view, const struct lp_stack_reading *reading);

/* `stack` and then `frames`, which are innermost first; 0 if one makes no sense. With a `stack`,
 * frames[count] is its innermost frame. */
uint32_t lp_stack_of_frames(const struct lp_lua_view *view, uint32_t stack,
                            const struct lp_lua_frame *frames, size_t count);

/* The stack of the frames from `first` on; 0 if there are none, or one makes no sense. */
uint32_t lp_stack_describe(const struct lp_lua_view *view, const struct lp_stack_reading *reading);

/* A stack of one frame, at line 0, for the function that a coroutine starts with; or 0. */
uint32_t lp_stack_body(const struct lp_lua_view *view, struct lp_lua_frame body);

#endif
