#include "cli/collect/peek/fibers.h"

#include "src/lua/fit.h"
#include "src/lua/thread.h"

static bool is_in_lua_function(const struct lp_lua_layout *layout, struct lp_memory *memory,
                               uint64_t state) {
    struct lp_lua_walk walk = lp_lua_walk(layout, memory, state, false);
    return lp_lua_is_active(layout, memory, state) &&
           lp_lua_next_frame(layout, memory, state, &walk).kind == LP_FRAME_LUA;
}

/* LuaJIT notes the state whenever it goes on with Lua code. Its collector may run for the host. */
static uint64_t in_luajit(struct lp_remote_runtime *runtime, struct lp_memory *memory,
                          uint64_t address) {
    const struct lp_lua_layout *layout = &runtime->layout;
    struct lp_lua_global global = lp_lua_global_at(layout, memory, address);
    if (!global.fields) return 0;
    int32_t vm = lp_jit_vm_state(memory, address + global.fields->vm_state,
                                 global.fields->has_more_vm_states);
    uint64_t main = lp_lua_reference(layout, memory, address + global.fields->main_thread);
    uint64_t state = ~vm == LP_IN_C ? 0 : lp_jit_current(layout, memory, main);
    if (!state || ~vm != LP_IN_COLLECTOR) return state;
    struct lp_lua_walk walk = lp_jit_position(layout, memory, &runtime->jit, state).walk;
    return lp_lua_next_frame(layout, memory, state, &walk).kind == LP_FRAME_LUA ? state : 0;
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
    state = in_luajit(&image->runtimes[runtime], memory,
                      has_state ? lp_lua_global(layout, memory, state) : sole->address);
    return state ? state | runtime << LP_RUNTIME_SHIFT : 0;
}
