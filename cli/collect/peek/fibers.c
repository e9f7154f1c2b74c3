#include "cli/collect/peek/fibers.h"

#include "src/lua/fit.h"
#include "src/lua/thread.h"

/* LuaJIT notes the state whenever it goes on with Lua code. */
static uint64_t in_luajit(const struct lp_lua_layout *layout, struct lp_memory *memory,
                          uint64_t address) {
    struct lp_lua_global global = lp_lua_global_at(layout, memory, address);
    if (!global.fields) return 0;
    int32_t vm = lp_jit_vm_state(memory, address + global.fields->vm_state,
                                 global.fields->has_more_vm_states);
    if (vm <= 0 && ~vm != LP_IN_INTERPRETER) return 0;
    return lp_jit_current(layout, memory,
                          lp_lua_reference(layout, memory, address + global.fields->main_thread));
}

static bool is_in_lua_function(const struct lp_lua_layout *layout, struct lp_memory *memory,
                               uint64_t state) {
    struct lp_lua_walk walk = lp_lua_walk(layout, memory, state, false);
    return lp_lua_is_active(layout, memory, state) &&
           lp_lua_next_frame(layout, memory, state, &walk).kind == LP_FRAME_LUA;
}

uint64_t lp_surely_running(struct lp_peek *peek, const struct lp_track *track, uint64_t last) {
    struct lp_process_image *image = track->image;
    struct lp_memory *memory = &peek->remote.memory;
    const struct lp_watched_heap *sole = image->heaps.count == 1 ? image->heaps.items : NULL;
    if (!last && !sole) return 0;
    uint64_t runtime = last ? (last >> LP_RUNTIME_SHIFT) % LP_MAX_RUNTIMES : sole->runtime;
    uint64_t state = last & LP_ADDRESS_MASK;
    struct lp_lua_layout *layout = &image->runtimes[runtime].layout;
    if (state && layout->family && !layout->trust) lp_lua_fit(layout, memory, state, false);
    if (!layout->trust) return 0;
    if (!lp_lua_is_jit(layout))
        return state && is_in_lua_function(layout, memory, state) ? last : 0;
    bool has_state = state && lp_lua_is_thread(layout, memory, state);
    if (!has_state && !sole) return 0;
    state =
        in_luajit(layout, memory, has_state ? lp_lua_global(layout, memory, state) : sole->address);
    return state ? state | runtime << LP_RUNTIME_SHIFT : 0;
}
