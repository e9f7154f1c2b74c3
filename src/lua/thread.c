#include "src/lua/thread.h"

#include "src/lua/global.h"

#define MAX_VALUES 32       /* of a frame or a closure, that are looked at */
#define JIT_GLOBAL_SIZE 512 /* holds `cur_L` */

bool lp_lua_is_thread(const struct lp_lua_layout *layout, struct lp_memory *memory,
                      uint64_t object) {
    return lp_lua_object_type(layout, memory, object) == lp_lua_thread_type(layout);
}

uint64_t lp_lua_c_frame_field(const struct lp_lua_layout *layout, uint64_t state) {
    uint64_t stack = state + layout->state[LP_L_STACK];
    if (lp_lua_is_jit(layout)) return stack + UINT64_C(3) * layout->reference;
    uint64_t from = lp_lua_has_call_array(layout) ? stack : state + layout->first_call;
    return from + (uint64_t)lp_lua_traits_of(layout)->error_jump;
}

bool lp_jit_was_resumed(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        uint64_t state) {
    return lp_peek(memory, lp_lua_c_frame_field(layout, state), 8) & 1;
}

uint64_t lp_lua_c_frame(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        uint64_t state) {
    return lp_peek(memory, lp_lua_c_frame_field(layout, state), 8) & ~UINT64_C(3);
}

bool lp_lua_has_frames(const struct lp_lua_layout *layout, struct lp_memory *memory,
                       uint64_t state) {
    struct lp_lua_walk walk = lp_lua_walk(layout, memory, state, false);
    return walk.at != (layout->first_call ? state + layout->first_call : walk.bottom);
}

bool lp_lua_is_active(const struct lp_lua_layout *layout, struct lp_memory *memory,
                      uint64_t state) {
    uint64_t status = lp_peek(memory, state + layout->state[LP_L_STATUS], 1);
    if (!lp_lua_is_thread(layout, memory, state)) return false;
    /* LuaJIT gives a state the status of an error while a message handler runs on it. */
    if (lp_lua_is_jit(layout))
        return status != LP_LUA_YIELD && lp_lua_c_frame(layout, memory, state);
    return !status && lp_lua_has_frames(layout, memory, state);
}

uint64_t lp_jit_current(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        uint64_t state) {
    struct lp_lua_global global =
        lp_lua_global_at(layout, memory, lp_lua_global(layout, memory, state));
    if (global.fields && global.fields->current)
        return lp_lua_reference(layout, memory, global.address + global.fields->current);
    for (unsigned at = JIT_GLOBAL_SIZE; global.fields && at > global.fields->main_thread + 64u;
         at -= layout->reference) {
        uint64_t object = lp_lua_reference(layout, memory, global.address + at);
        if (object == state || (lp_lua_is_thread(layout, memory, object) &&
                                lp_lua_global(layout, memory, object) == global.address))
            return object;
    }
    return 0;
}

/* A function may also hold the coroutines that wait for its own. Their C frames lie above. */
static bool runs_inside(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        uint64_t inner, uint64_t outer) {
    if (!inner || inner == outer || !lp_lua_is_active(layout, memory, inner)) return false;
    uint64_t below = lp_lua_c_frame(layout, memory, inner);
    uint64_t above = lp_lua_c_frame(layout, memory, outer);
    return below && (!above || below < above);
}

static uint64_t resumed_among(const struct lp_lua_layout *layout, struct lp_memory *memory,
                              uint64_t state, uint64_t first, uint64_t count) {
    for (uint64_t i = 0; i < count && i < MAX_VALUES; i++) {
        uint64_t slot = first + i * lp_lua_value_size(layout);
        uint64_t thread = lp_lua_object_in(layout, memory, slot, LP_T_THREAD, LP_JIT_THREAD);
        if (runs_inside(layout, memory, thread, state)) return thread;
    }
    return 0;
}

/* `base` is the first value of the state's innermost frame, whose function is a C closure or 0. */
static uint64_t resumed_in_frame(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                 uint64_t state, uint64_t base, uint64_t closure) {
    uint64_t top = lp_peek(memory, state + layout->state[LP_L_TOP], 8);
    uint64_t found =
        resumed_among(layout, memory, state, base, (top - base) / lp_lua_value_size(layout));
    if (found || !closure) return found;
    return resumed_among(layout, memory, state, lp_lua_c_upvalues(layout, closure),
                         lp_lua_c_upvalue_count(layout, memory, closure));
}

static uint64_t jit_resumed_by(const struct lp_lua_layout *layout, struct lp_memory *memory,
                               uint64_t state) {
    uint64_t current = lp_jit_current(layout, memory, state);
    if (!runs_inside(layout, memory, current, state)) return 0;
    uint64_t base = lp_peek(memory, state + layout->state[LP_L_CALL], 8);
    uint64_t found = resumed_in_frame(layout, memory, state, base,
                                      lp_jit_frame_object(layout, memory, base - 8));
    return found ? found : current;
}

uint64_t lp_lua_resumed_by(const struct lp_lua_layout *layout, struct lp_memory *memory,
                           uint64_t state) {
    if (lp_lua_is_jit(layout)) return jit_resumed_by(layout, memory, state);
    uint64_t call = lp_peek(memory, state + layout->state[LP_L_CALL], 8);
    uint64_t slot = lp_peek(memory, call + layout->call[LP_CI_FUNC], 8);
    if (lp_puc_function(layout, memory, slot).kind != LP_FRAME_C) return 0;
    bool is_light = lp_peek(memory, slot + 8, 1) == LP_TAG_LIGHT_FUNCTION;
    return resumed_in_frame(layout, memory, state, slot + LP_VALUE_SIZE,
                            is_light ? 0 : lp_peek(memory, slot, 8));
}

struct lp_lua_frame lp_lua_pending_body(const struct lp_lua_layout *layout,
                                        struct lp_memory *memory, uint64_t state) {
    uint64_t slot = lp_lua_reference(layout, memory, state + layout->state[LP_L_STACK]) +
                    (lp_lua_is_jit(layout) ? lp_jit_frame_size(layout) : LP_VALUE_SIZE);
    if (slot >= lp_peek(memory, state + layout->state[LP_L_TOP], 8))
        return (struct lp_lua_frame){LP_FRAME_BAD, 0, 0, 0};
    return lp_lua_function_in(layout, memory, slot);
}
