/* stack_key.h: hashes a Lua stack, so that one that was seen before need not be described again.
 *
 * This runs at every yield, and so is inline. Each function adds the frames to the key that it is
 * given, and returns an odd number, or 0 for no key. Those without a `memory` read this process
 * directly. `index` tells which C closures have names (modules.h).
 */
#ifndef LP_LUA_STACK_KEY_H
#define LP_LUA_STACK_KEY_H

#include "src/lua/live_state.h"
#include "src/lua/modules.h"
#include "src/lua/running.h"

#define LP_QUICK_JIT_BYTES 8192 /* the most stack that lp_jit_quick_key reads */

/* How a Lua keeps its calls. Within one shape, only offsets differ. */
enum lp_stack_shape {
    LP_SHAPE_LIST,  /* a linked list of CallInfo, from 5.2 on */
    LP_SHAPE_ARRAY, /* an array of CallInfo, in 5.1 */
    LP_SHAPE_LINKS  /* links among the values, in LuaJIT */
};

LP_INLINE enum lp_stack_shape lp_lua_stack_shape(const struct lp_lua_layout *layout) {
    if (layout->family == LP_LUA_JIT) return LP_SHAPE_LINKS;
    return layout->family == LP_LUA_51 ? LP_SHAPE_ARRAY : LP_SHAPE_LIST;
}

/* Cheaper than lp_mix, and enough for a table that is indexed by a key's high bits. */
LP_INLINE uint64_t lp_key_add_word(uint64_t key, uint64_t word) {
    return ((key << 32 | key >> 32) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

/* A Lua frame enters the key by its saved pc, which tells both its function and its line. */
LP_INLINE uint64_t lp_key_add_frame(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                    struct lp_closure_index *index, uint64_t key,
                                    struct lp_lua_frame frame) {
    return lp_key_add_word(key, frame.pc ? frame.pc : lp_lua_c_key(layout, memory, index, frame));
}

/* For a stack of any depth, in any memory. Returns 0 if a frame is not a function. */
LP_INLINE uint64_t lp_lua_stack_key(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                    struct lp_closure_index *index, uint64_t key, uint64_t state,
                                    struct lp_lua_walk walk) {
    for (;;) {
        struct lp_lua_frame frame = lp_lua_next_frame(layout, memory, state, &walk);
        if (frame.kind == LP_FRAME_END) return key | 1;
        if (frame.kind == LP_FRAME_BAD) return 0;
        key = lp_key_add_frame(layout, memory, index, key, frame);
    }
}

/* Adds the outermost frames of a deep stack, up to the call at which `walk` stands. Two more than
 * are shown tell whether there is a gap. */
LP_INLINE uint64_t lp_puc_outer_key(const struct lp_lua_layout *layout,
                                    struct lp_closure_index *index, uint64_t key, uint64_t state,
                                    struct lp_lua_walk walk) {
    bool is_array = lp_lua_has_call_array(layout);
    uint64_t call = is_array ? walk.bottom : state + layout->first_call, end = walk.at;
    for (int left = LP_OUTER_FRAMES + 2; left && call != end; left--) {
        call =
            is_array ? call + LP_51_CALL_SIZE : lp_peek(NULL, call + layout->call[LP_CI_NEXT], 8);
        if (!call) return 0;
        walk.at = call;
        struct lp_lua_frame frame = lp_puc_step(layout, NULL, &walk);
        if (frame.kind == LP_FRAME_END || frame.kind == LP_FRAME_BAD) return 0;
        key = lp_key_add_frame(layout, NULL, index, key, frame);
    }
    return key | 1;
}

/* Returns 0 for a deep stack that has yielded. `family` is a constant, so that the loop has no test
 * of it. */
LP_INLINE uint64_t lp_puc_quick_key(const struct lp_lua_layout *actual, enum lp_lua_family family,
                                    struct lp_closure_index *index, uint64_t key, uint64_t state,
                                    bool yielded) {
    struct lp_lua_layout layout = *actual;
    layout.family = family;
    struct lp_lua_walk walk = lp_lua_walk(&layout, NULL, state, yielded);
    /* Only the first step uses the walk's own pc and slot, so the loop need not test for them. */
    struct lp_lua_frame frame = lp_puc_step(&layout, NULL, &walk);
    if (LP_UNLIKELY(frame.kind == LP_FRAME_END || frame.kind == LP_FRAME_BAD)) return 0;
    key = lp_key_add_frame(&layout, NULL, index, key, frame);
    for (int left = LP_INNER_FRAMES - 1; left; left--) {
        frame = lp_puc_step(&layout, NULL, &walk);
        if (LP_LIKELY(frame.kind == LP_FRAME_LUA)) /* a caller always has a pc */
            key = lp_key_add_word(key, frame.pc);
        else if (frame.kind == LP_FRAME_C)
            key = lp_key_add_frame(&layout, NULL, index, key, frame);
        else
            return frame.kind == LP_FRAME_END ? key | 1 : 0;
    }
    return yielded ? 0 : lp_puc_outer_key(&layout, index, key, state, walk);
}

/* For LuaJIT with GC64; returns 0 for a deep stack. A frame that Lua called links to its caller by
 * a pc, which alone tells that caller. So we read a frame's function only where no such link leads
 * to it. */
LP_INLINE uint64_t lp_jit_quick_key(const struct lp_lua_layout *actual,
                                    struct lp_closure_index *index, uint64_t key, uint64_t state,
                                    uint64_t base) {
    const struct lp_lua_layout layout = {LP_LUA_JIT, .reference = 8, .closure = actual->closure};
    uint64_t bottom = lp_peek(NULL, state + actual->state[LP_L_STACK], 8) + 8;
    uint64_t at = base - 8;
    uint64_t type = LP_LINK_TYPE;
    if (at - bottom > LP_QUICK_JIT_BYTES) return 0;
    while (at > bottom) {
        if (type != LP_LINK_VARARG && type != LP_LINK_CONTINUATION)
            key = lp_key_add_frame(
                &layout, NULL, index, key,
                lp_jit_function(&layout, NULL, lp_jit_frame_object(&layout, NULL, at)));
        uint64_t link = lp_jit_link(&layout, NULL, at);
        for (; !(link & LP_LINK_NOT_LUA); link = lp_jit_link(&layout, NULL, at)) {
            if (!link) return 0;
            key = lp_key_add_word(key, link);
            if ((at -= lp_jit_link_distance(&layout, NULL, link)) <= bottom) return 0;
        }
        type = link & LP_LINK_TYPE;
        if (link == type) return 0;
        if (type == LP_LINK_CONTINUATION)
            key = lp_key_add_word(key, lp_jit_link(&layout, NULL, at - lp_jit_frame_size(&layout)));
        at -= link - type;
    }
    return key | 1;
}

/* The number of links from `at` down to `bottom`, or 0 if they do not lead there. */
LP_INLINE unsigned lp_jit_count_links(const struct lp_lua_layout *layout, uint64_t at,
                                      uint64_t bottom) {
    unsigned count = 0;
    for (; at > bottom; count++) {
        uint64_t link = lp_jit_link(layout, NULL, at);
        uint64_t distance = link ? lp_jit_link_distance(layout, NULL, link) : 0;
        if (distance == 0 || distance > at - bottom) return 0;
        at -= distance;
    }
    return count;
}

/* For any stack of any LuaJIT. It leaves out the middle of a deep one, as a description does. A
 * frame that is shown has up to three links: its own, one for varargs, and a dummy's. */
LP_INLINE uint64_t lp_jit_deep_key(const struct lp_lua_layout *layout,
                                   struct lp_closure_index *index, uint64_t key, uint64_t state,
                                   uint64_t base) {
    struct lp_lua_walk walk = lp_jit_walk_from(layout, NULL, state, base);
    unsigned count = lp_jit_count_links(layout, walk.at, walk.bottom);
    bool has_pc = false; /* the last link has told this frame's function */
    for (unsigned done = 0; done < count; done++) {
        uint64_t at = walk.at, link = lp_jit_link(layout, NULL, at), type = link & LP_LINK_TYPE;
        if (done < 3 * LP_INNER_FRAMES || count - done <= 3 * (LP_OUTER_FRAMES + 2)) {
            if (!has_pc)
                key = lp_key_add_frame(
                    layout, NULL, index, key,
                    lp_jit_function(layout, NULL, lp_jit_frame_object(layout, NULL, at)));
            if (!(link & LP_LINK_NOT_LUA)) key = lp_key_add_word(key, link);
            if (type == LP_LINK_CONTINUATION)
                key =
                    lp_key_add_word(key, lp_jit_link(layout, NULL, at - lp_jit_frame_size(layout)));
        }
        has_pc =
            !(link & LP_LINK_NOT_LUA) || type == LP_LINK_VARARG || type == LP_LINK_CONTINUATION;
        walk.at -= lp_jit_link_distance(layout, NULL, link);
    }
    return count ? key | 1 : 0;
}

/* For a state that has just yielded. Pass the layout's shape as a constant, and the compiler leaves
 * only that shape's loop. Returns 0 for a stack that needs lp_lua_stack_key. */
LP_INLINE uint64_t lp_lua_key_at_yield(const struct lp_lua_layout *layout,
                                       enum lp_stack_shape shape, struct lp_closure_index *index,
                                       uint64_t key, uint64_t state) {
    if (shape != LP_SHAPE_LINKS)
        return lp_puc_quick_key(layout, shape == LP_SHAPE_ARRAY ? LP_LUA_51 : LP_LUA_54, index, key,
                                state, true);
    if (__builtin_expect(layout->reference != 8, 0)) return 0;
    return lp_jit_quick_key(layout, index, key, state,
                            lp_peek(NULL, state + layout->state[LP_L_CALL], 8));
}

/* The same for a state that is calling C, and whose stack is known to be mapped. It takes any
 * depth, and returns 0 where a walk would not be safe. Only LuaJIT needs `offsets`. */
LP_INLINE uint64_t lp_lua_key_if_mapped(const struct lp_lua_layout *layout,
                                        enum lp_stack_shape shape,
                                        const struct lp_jit_offsets *offsets,
                                        struct lp_closure_index *index, uint64_t key,
                                        uint64_t state) {
    if (!lp_lua_is_steady(layout, state)) return 0;
    if (shape != LP_SHAPE_LINKS)
        return lp_puc_quick_key(layout, shape == LP_SHAPE_ARRAY ? LP_LUA_51 : LP_LUA_54, index, key,
                                state, false);
    uint32_t trace;
    uint64_t base = lp_jit_base_in_call(layout, *offsets, state, &trace);
    if (!base) return 0;
    uint64_t quick = layout->reference == 8 ? lp_jit_quick_key(layout, index, key, state, base) : 0;
    key = quick ? quick : lp_jit_deep_key(layout, index, key, state, base);
    return key ? lp_key_add_word(key, trace) | 1 : 0;
}

/* The same where that is not known. It returns 0 for a large stack. */
LP_INLINE uint64_t lp_lua_key_in_call(const struct lp_lua_layout *layout, enum lp_stack_shape shape,
                                      const struct lp_jit_offsets *offsets,
                                      struct lp_closure_index *index, uint64_t key,
                                      uint64_t state) {
    return lp_lua_has_small_stack(layout, state)
               ? lp_lua_key_if_mapped(layout, shape, offsets, index, key, state)
               : 0;
}

#endif
