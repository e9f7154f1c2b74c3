#include "src/lua/global.h"

#define DEBT 24           /* from 5.2: what must be added to the total, or in 5.5 taken from it */
#define CHECKED_OBJECTS 8 /* any state has more */
#define LAST_TYPE 12

// clang-format off
static const struct lp_global_fields puc[LP_LUA_JIT] = {
    [LP_LUA_51] = {120, 32, 40},
    [LP_LUA_52] = {16, 84, 96, 86},
    [LP_LUA_53] = {16, 84, 88},
    [LP_LUA_54] = {16, 100, 112, 102, 32},
    [LP_LUA_55] = {16, 106, 112, 108, 40},
};

/* With GC64 and without; in each, since 2020 and before. */
static const struct lp_global_fields jit[2][2] = {
    {{16, 32, 40, 0, 0, 192, 184}, {32, 48, 56, 0, 0, 200, 128}},
    {{16, 24, 32, 0, 0, 140, 136}, {32, 40, 48, 0, 0, 128, 88}},
};
// clang-format on

/* In 5.1 and LuaJIT the main thread lies just before its global state. */
static bool is_main_thread(uint64_t global, uint64_t state) {
    return state < global && global - state <= 256;
}

struct lp_lua_global lp_lua_global_at(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                      uint64_t address) {
    struct lp_lua_global global = {layout, address, NULL};
    if (layout->family != LP_LUA_JIT) global.fields = &puc[layout->family];
    for (int age = 0; !global.fields && age < 2; age++) {
        const struct lp_global_fields *fields = &jit[layout->reference == 4][age];
        if (is_main_thread(address,
                           lp_lua_reference(layout, memory, address + fields->main_thread)))
            global.fields = fields;
    }
    return global;
}

uint64_t lp_lua_heap_bytes(struct lp_lua_global global, struct lp_memory *memory) {
    enum lp_lua_family family = global.layout->family;
    if (!global.fields) return 0;
    uint64_t bytes = lp_lua_reference(global.layout, memory, global.address + global.fields->total);
    if (family != LP_LUA_51 && family != LP_LUA_JIT) {
        uint64_t debt = lp_peek(memory, global.address + DEBT, 8);
        bytes = family == LP_LUA_55 ? bytes - debt : bytes + debt;
    }
    return bytes >= 512 && bytes < UINT64_C(1) << 40 ? bytes : 0;
}

uint64_t lp_lua_collection_sign(struct lp_lua_global global, struct lp_memory *memory) {
    const struct lp_global_fields *fields = global.fields;
    if (!fields) return 0;
    uint64_t generational = global.layout->family == LP_LUA_52 ? 2 : 1;
    if (fields->mode && lp_peek(memory, global.address + fields->mode, 1) == generational)
        return fields->major ? lp_peek(memory, global.address + fields->major, 8) : 0;
    return lp_peek(memory, global.address + fields->white, 1);
}

static bool is_thread(const struct lp_lua_layout *layout, unsigned type) {
    return type == (layout->family == LP_LUA_JIT ? LP_JIT_THREAD : LP_T_THREAD);
}

bool lp_lua_is_suspended(struct lp_lua_global global, struct lp_memory *memory, uint64_t state) {
    const struct lp_lua_layout *layout = global.layout;
    return is_thread(layout, lp_lua_object_type(layout, memory, state)) &&
           lp_lua_global(layout, memory, state) == global.address &&
           lp_peek(memory, state + layout->state[LP_L_CALL], 8) != state + layout->first_call;
}

static bool is_object(unsigned type) {
    return type >= LP_T_STRING && type <= LAST_TYPE;
}

uint64_t lp_lua_first_object(struct lp_lua_global global, struct lp_memory *memory) {
    const struct lp_lua_layout *layout = global.layout;
    if (!global.fields) return 0;
    uint64_t first = lp_lua_reference(layout, memory, global.address + global.fields->objects);
    uint64_t at = first;
    for (int i = 0; i < CHECKED_OBJECTS; i++, at = lp_lua_reference(layout, memory, at))
        if (!at || !is_object(lp_lua_object_type(layout, memory, at))) return 0;
    return first;
}

/* In 5.1 and LuaJIT the main thread, which was made first, follows all other coroutines. That
 * proves a walk whole even while the collector runs. Later versions only end in a NULL. */
static bool is_last_thread(struct lp_lua_global global, uint64_t state) {
    return !lp_lua_shows_freeing(global.layout) && is_main_thread(global.address, state);
}

uint64_t lp_lua_next_thread(struct lp_lua_global global, struct lp_memory *memory,
                            struct lp_lua_objects *objects) {
    while (objects->at && objects->left) {
        uint64_t object = objects->at;
        objects->left--;
        unsigned type = lp_lua_object_type(global.layout, memory, object);
        bool last = is_last_thread(global, object);
        objects->at =
            is_object(type) && !last ? lp_lua_reference(global.layout, memory, object) : 0;
        objects->whole =
            last || (is_object(type) && !objects->at && lp_lua_shows_freeing(global.layout));
        if (is_thread(global.layout, type) && !last) return object;
    }
    return 0;
}
