#include "src/lua/global.h"

#define CHECKED_OBJECTS 8 /* any state has more */
#define LAST_TYPE 12
#define MOST_VM_STATES 16
#define WHITES 3 /* the bits of LuaJIT's two, of which one is current */

/* Another field may lead to the main thread too, so the rest must make sense as well. The state of
 * the VM is a trace's number, or the complement of a small one. */
static bool fits_jit(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t address,
                     const struct lp_global_fields *fields) {
    if (!lp_lua_is_main_thread(address,
                               lp_lua_reference(layout, memory, address + fields->main_thread)))
        return false;
    int32_t vm = (int32_t)lp_peek(memory, address + fields->vm_state, 4);
    unsigned white = lp_peek(memory, address + fields->white, 1) & WHITES;
    return vm >= -MOST_VM_STATES && vm <= UINT16_MAX && white && white != WHITES;
}

struct lp_lua_global lp_lua_global_at(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                      uint64_t address) {
    struct lp_lua_global global = {layout, address, NULL};
    if (!lp_lua_is_jit(layout)) global.fields = &lp_lua_traits_of(layout)->global;
    for (int age = 0; !global.fields && age < LP_JIT_GLOBAL_FORMS; age++) {
        const struct lp_global_fields *fields = &lp_jit_global_fields(layout)[age];
        if (fits_jit(layout, memory, address, fields)) global.fields = fields;
    }
    return global;
}

uint64_t lp_lua_heap_bytes(struct lp_lua_global global, struct lp_memory *memory) {
    if (!global.fields) return 0;
    uint64_t bytes = lp_lua_reference(global.layout, memory, global.address + global.fields->total);
    if (global.fields->debt) {
        uint64_t debt = lp_peek(memory, global.address + global.fields->debt, 8);
        bytes = lp_lua_traits_of(global.layout)->debt_is_subtracted ? bytes - debt : bytes + debt;
    }
    return bytes >= 512 && bytes < UINT64_C(1) << 40 ? bytes : 0;
}

uint64_t lp_lua_collection_sign(struct lp_lua_global global, struct lp_memory *memory) {
    const struct lp_global_fields *fields = global.fields;
    if (!fields) return 0;
    uint64_t generational = lp_lua_traits_of(global.layout)->generational_mode;
    if (fields->mode && lp_peek(memory, global.address + fields->mode, 1) == generational)
        return fields->major ? lp_peek(memory, global.address + fields->major, 8) : 0;
    return lp_peek(memory, global.address + fields->white, 1);
}

bool lp_lua_is_suspended(struct lp_lua_global global, struct lp_memory *memory, uint64_t state) {
    const struct lp_lua_layout *layout = global.layout;
    return lp_lua_object_type(layout, memory, state) == lp_lua_thread_type(layout) &&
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
    return !lp_lua_shows_freeing(global.layout) && lp_lua_is_main_thread(global.address, state);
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
        if (type == lp_lua_thread_type(global.layout) && !last) return object;
    }
    return 0;
}
