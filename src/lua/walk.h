/* walk.h: the frames of a lua_State, innermost first.
 *
 * Inlined, so that the walk at each yield compiles to plain loads. Over checked memory it ends
 * on any input. A deep stack gives its innermost and outermost frames with a gap between.
 */
#ifndef LP_LUA_WALK_H
#define LP_LUA_WALK_H

#include "src/lua/family.h"

#define LP_INNER_FRAMES 100
#define LP_OUTER_FRAMES 27
#define LP_MAX_FRAMES (LP_INNER_FRAMES + 1 + LP_OUTER_FRAMES)

enum lp_frame_kind {
    LP_FRAME_END, /* no more frames */
    LP_FRAME_LUA,
    LP_FRAME_C,
    LP_FRAME_GAP,
    LP_FRAME_BAD /* not a function: the stack changed under the walk, or the layout is wrong */
};

struct lp_lua_frame {
    enum lp_frame_kind kind;
    uint64_t function; /* a Lua closure, a C function's code, or the number of a LuaJIT builtin */
    uint64_t pc;       /* of the next instruction, or 0 */
    uint64_t call;     /* PUC Lua: the CallInfo */
    uint64_t closure;  /* of a C function that has upvalues, or 0 */
};

struct lp_lua_walk {
    uint64_t at;       /* the next CallInfo, or LuaJIT's next frame link */
    uint64_t bottom;   /* 5.1: the first CallInfo; LuaJIT: the lowest link */
    uint64_t pc, slot; /* of the next frame, where it does not hold them itself */
    unsigned depth;
};

/* The address of a C closure's first upvalue, and their number. */
LP_INLINE uint64_t lp_lua_c_upvalues(const struct lp_lua_layout *layout, uint64_t closure) {
    return closure + layout->closure + (lp_lua_is_jit(layout) ? 16 : 8);
}

LP_INLINE unsigned lp_lua_c_upvalue_count(const struct lp_lua_layout *layout,
                                          struct lp_memory *memory, uint64_t closure) {
    if (lp_lua_is_jit(layout)) return lp_peek(memory, closure + layout->reference + 3, 1);
    return lp_peek(memory, closure + (lp_lua_has_call_array(layout) ? 11 : 10), 1);
}

LP_INLINE struct lp_lua_frame lp_lua_c_closure(const struct lp_lua_layout *layout,
                                               struct lp_memory *memory, uint64_t closure,
                                               uint64_t function) {
    return (struct lp_lua_frame){LP_FRAME_C, function, 0, 0,
                                 lp_lua_c_upvalue_count(layout, memory, closure) ? closure : 0};
}

/* The function in a stack slot of PUC Lua. */
LP_INLINE struct lp_lua_frame lp_puc_function(const struct lp_lua_layout *layout,
                                              struct lp_memory *memory, uint64_t slot) {
    uint64_t value = lp_peek(memory, slot, 8);
    unsigned tag = lp_peek(memory, slot + 8, 1);
    if (lp_lua_has_call_array(layout) && tag == LP_T_FUNCTION)
        tag = lp_peek(memory, value + 10, 1) ? LP_TAG_C_CLOSURE : LP_TAG_LUA_CLOSURE;
    if (__builtin_expect(tag == LP_TAG_LUA_CLOSURE, 1))
        return (struct lp_lua_frame){LP_FRAME_LUA, value, 0, 0};
    if (tag == LP_TAG_C_CLOSURE)
        return lp_lua_c_closure(layout, memory, value, lp_peek(memory, value + layout->closure, 8));
    if (tag != LP_TAG_LIGHT_FUNCTION) return (struct lp_lua_frame){LP_FRAME_BAD, 0, 0, 0};
    return (struct lp_lua_frame){LP_FRAME_C, value, 0, 0};
}

LP_INLINE struct lp_lua_frame lp_jit_function(const struct lp_lua_layout *layout,
                                              struct lp_memory *memory, uint64_t closure) {
    if (lp_lua_object_type(layout, memory, closure) != LP_JIT_FUNCTION)
        return (struct lp_lua_frame){LP_FRAME_BAD, 0, 0, 0};
    uint64_t builtin = lp_peek(memory, closure + layout->reference + 2, 1);
    if (builtin == 0) return (struct lp_lua_frame){LP_FRAME_LUA, closure, 0, 0};
    if (builtin == 1) builtin = lp_peek(memory, closure + layout->closure + 8, 8);
    return lp_lua_c_closure(layout, memory, closure, builtin);
}

/* The function in a value of any Lua; LP_FRAME_BAD for other types. */
LP_INLINE struct lp_lua_frame lp_lua_function_in(const struct lp_lua_layout *layout,
                                                 struct lp_memory *memory, uint64_t slot) {
    if (!lp_lua_is_jit(layout)) return lp_puc_function(layout, memory, slot);
    if (lp_jit_value_type(layout, memory, slot) != LP_JIT_FUNCTION)
        return (struct lp_lua_frame){LP_FRAME_BAD, 0, 0, 0};
    return lp_jit_function(layout, memory, lp_jit_object(layout, memory, slot));
}

/* A LuaJIT frame is its function and a link to the caller: two slots with GC64, else one. The
 * link is the caller's pc, or a distance in bytes with a type in its low three bits. */
enum { LP_LINK_TYPE = 7, LP_LINK_NOT_LUA = 3, LP_LINK_CONTINUATION = 2, LP_LINK_VARARG = 3 };

LP_INLINE uint64_t lp_jit_frame_size(const struct lp_lua_layout *layout) {
    return (uint64_t)layout->reference * 2;
}

LP_INLINE uint64_t lp_jit_link(const struct lp_lua_layout *layout, struct lp_memory *memory,
                               uint64_t frame) {
    return lp_lua_reference(layout, memory, frame + 8 - layout->reference);
}

LP_INLINE uint64_t lp_jit_frame_object(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                       uint64_t frame) {
    return lp_jit_object(layout, memory, frame + 8 - lp_jit_frame_size(layout));
}

/* Bytes from a frame down to its caller's. */
LP_INLINE uint64_t lp_jit_link_distance(const struct lp_lua_layout *layout,
                                        struct lp_memory *memory, uint64_t link) {
    if (link & LP_LINK_NOT_LUA) return link & ~(uint64_t)LP_LINK_TYPE;
    return lp_jit_frame_size(layout) + 8 * lp_peek(memory, link - 3, 1);
}

LP_INLINE struct lp_lua_frame lp_jit_step(const struct lp_lua_layout *layout,
                                          struct lp_memory *memory, struct lp_lua_walk *walk) {
    while (walk->at > walk->bottom) {
        uint64_t frame = walk->at, pc = walk->pc;
        uint64_t link = lp_jit_link(layout, memory, frame);
        uint64_t distance = link ? lp_jit_link_distance(layout, memory, link) : 0;
        if (distance == 0 || distance > frame - walk->bottom) {
            walk->at = walk->bottom;
            return (struct lp_lua_frame){LP_FRAME_BAD, 0, 0, 0};
        }
        walk->at -= distance;
        if ((link & LP_LINK_TYPE) == LP_LINK_VARARG) continue; /* the same function again */
        walk->pc = link & LP_LINK_NOT_LUA ? 0 : link;
        if ((link & LP_LINK_TYPE) == LP_LINK_CONTINUATION)
            walk->pc = lp_jit_link(layout, memory, frame - lp_jit_frame_size(layout));
        uint64_t object = lp_jit_frame_object(layout, memory, frame);
        if (lp_lua_object_type(layout, memory, object) == LP_JIT_THREAD) continue; /* a dummy */
        struct lp_lua_frame found = lp_jit_function(layout, memory, object);
        if (found.kind == LP_FRAME_LUA) found.pc = pc;
        return found;
    }
    return (struct lp_lua_frame){LP_FRAME_END, 0, 0, 0};
}

LP_INLINE struct lp_lua_frame lp_puc_step(const struct lp_lua_layout *layout,
                                          struct lp_memory *memory, struct lp_lua_walk *walk) {
    uint64_t call = walk->at, previous;
    if (lp_lua_has_call_array(layout))
        previous = call > walk->bottom ? call - LP_51_CALL_SIZE : 0;
    else
        previous = lp_peek(memory, call + layout->call[LP_CI_PREVIOUS], 8);
    if (!previous) return (struct lp_lua_frame){LP_FRAME_END, 0, 0, 0};
    uint64_t slot = walk->slot ? walk->slot : lp_peek(memory, call + layout->call[LP_CI_FUNC], 8);
    struct lp_lua_frame found = lp_puc_function(layout, memory, slot);
    if (found.kind == LP_FRAME_LUA)
        found.pc = walk->pc ? walk->pc : lp_peek(memory, call + layout->call[LP_CI_PC], 8);
    found.call = call;
    walk->at = previous;
    walk->slot = walk->pc = 0;
    return found;
}

/* Starts at LuaJIT's frame whose first slot is `base`. */
LP_INLINE struct lp_lua_walk lp_jit_walk_from(const struct lp_lua_layout *layout,
                                              struct lp_memory *memory, uint64_t state,
                                              uint64_t base) {
    uint64_t stack = lp_lua_reference(layout, memory, state + layout->state[LP_L_STACK]);
    struct lp_lua_walk walk = {.at = base - 8, .bottom = stack + lp_jit_frame_size(layout) - 8};
    if (walk.at - walk.bottom > 1 << 20) walk.at = walk.bottom; /* above LuaJIT's limit */
    return walk;
}

/* `yielded` says that the state is suspended in a yield. */
LP_INLINE struct lp_lua_walk lp_lua_walk(const struct lp_lua_layout *layout,
                                         struct lp_memory *memory, uint64_t state, bool yielded) {
    struct lp_lua_walk walk = {.at = lp_peek(memory, state + layout->state[LP_L_CALL], 8)};
    uint64_t stack = state + layout->state[LP_L_STACK];
    if (lp_lua_is_jit(layout)) return lp_jit_walk_from(layout, memory, state, walk.at);
    if (lp_lua_has_call_array(layout)) {
        walk.bottom = lp_peek(memory, stack + LP_51_BASE_CALL, 8);
        walk.pc = lp_peek(memory, state + layout->state[LP_L_PC], 8);
    } else if (yielded && layout->call[LP_CI_EXTRA]) { /* 5.2 and 5.3 move `func` to yield */
        walk.slot =
            lp_peek(memory, stack, 8) + lp_peek(memory, walk.at + layout->call[LP_CI_EXTRA], 8);
    }
    return walk;
}

/* Moves on to the outermost frames of a deep stack. Returns whether it left any out. */
bool lp_lua_walk_skip(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t state,
                      struct lp_lua_walk *walk);

LP_INLINE struct lp_lua_frame lp_lua_next_frame(const struct lp_lua_layout *layout,
                                                struct lp_memory *memory, uint64_t state,
                                                struct lp_lua_walk *walk) {
    if (__builtin_expect(++walk->depth > LP_INNER_FRAMES, 0)) {
        struct lp_lua_walk copy = *walk; /* keeps `walk` in registers on the common path */
        if (copy.depth > LP_MAX_FRAMES) return (struct lp_lua_frame){LP_FRAME_END, 0, 0, 0};
        if (copy.depth == LP_INNER_FRAMES + 1 && lp_lua_walk_skip(layout, memory, state, &copy)) {
            *walk = copy;
            return (struct lp_lua_frame){LP_FRAME_GAP, 0, 0, 0};
        }
    }
    return lp_lua_is_jit(layout) ? lp_jit_step(layout, memory, walk)
                                 : lp_puc_step(layout, memory, walk);
}

#endif
