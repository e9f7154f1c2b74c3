#include "src/lua/walk.h"

static bool skip_list(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t state,
                      struct lp_lua_walk *walk) {
    uint64_t call = state + layout->first_call;
    for (int i = 0; call && i <= LP_OUTER_FRAMES && call != walk->at; i++) {
        uint64_t next = lp_peek(memory, call + layout->call[LP_CI_NEXT], 8);
        if (i == LP_OUTER_FRAMES && next != walk->at) {
            walk->at = call;
            return true;
        }
        call = next;
    }
    return false;
}

static bool skip_array(struct lp_lua_walk *walk) {
    if (walk->at <= walk->bottom + (LP_OUTER_FRAMES + 1) * LP_51_CALL_SIZE) return false;
    walk->at = walk->bottom + LP_OUTER_FRAMES * LP_51_CALL_SIZE;
    return true;
}

/* Links only point down, so a scout runs ahead and `walk` trails it. */
static bool skip_links(const struct lp_lua_layout *layout, struct lp_memory *memory,
                       struct lp_lua_walk *walk) {
    struct lp_lua_walk scout = *walk, trail = *walk;
    unsigned left = 0;
    while (lp_jit_step(layout, memory, &scout).kind != LP_FRAME_END)
        if (++left > LP_OUTER_FRAMES) lp_jit_step(layout, memory, &trail);
    if (left <= LP_OUTER_FRAMES + 1) return false;
    *walk = trail;
    return true;
}

bool lp_lua_walk_skip(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t state,
                      struct lp_lua_walk *walk) {
    if (lp_lua_is_jit(layout)) return skip_links(layout, memory, walk);
    if (lp_lua_has_call_array(layout)) return skip_array(walk);
    return skip_list(layout, memory, state, walk);
}
