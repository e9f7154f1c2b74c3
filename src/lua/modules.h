/* modules.h: names a C function by where package.loaded holds it, such as "string.find".
 *
 * Binding libraries give all their closures one C function, so a closure is known by its address.
 * Others, such as iterators, are made anew at each call, and must not each count as a function. An
 * index of the closures that the modules hold tells the two kinds apart without a search.
 */
#ifndef LP_LUA_MODULES_H
#define LP_LUA_MODULES_H

#include <stdatomic.h>

#include "src/lua/walk.h"

#define LP_INDEX_ROWS 2048
#define LP_INDEX_WAYS 4
#define LP_INDEX_ACCOUNTS 1024
#define LP_KEY_UPVALUES 4

/* Start it zeroed. Any threads and Luas may share one, since an entry is only a hint: it is checked
 * against the modules before it gives a name. */
struct lp_closure_index {
    /* A closure's tag, then 16 bits each for the numbers of its module's node and of its own. */
    _Atomic uint64_t entries[LP_INDEX_ROWS][LP_INDEX_WAYS];
    _Atomic uint32_t spent[LP_INDEX_ACCOUNTS]; /* on searches, by C function and Lua */
};

LP_INLINE uint32_t lp_closure_tag(uint64_t closure) {
    return (uint32_t)(closure * UINT64_C(0x9e3779b97f4a7c15) >> 32) | 1;
}

LP_INLINE _Atomic uint64_t *lp_closure_row(struct lp_closure_index *index, uint32_t tag) {
    return index->entries[tag / (UINT32_MAX / LP_INDEX_ROWS + 1)];
}

/* 0 if the index has none for the closure. */
LP_INLINE uint64_t lp_closure_entry(struct lp_closure_index *index, uint64_t closure) {
    uint32_t tag = lp_closure_tag(closure);
    _Atomic uint64_t *row = lp_closure_row(index, tag);
    for (int way = 0; way < LP_INDEX_WAYS; way++) {
        uint64_t entry = atomic_load_explicit(&row[way], memory_order_relaxed);
        if (entry >> 32 == tag) return entry;
    }
    return 0;
}

/* Two C frames with one key have one name in the modules, or none. The upvalues tell a closure
 * from a collected one at its address. A host may have moved their count, so those after the first
 * are read only within its page. */
LP_INLINE uint64_t lp_lua_c_key(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                struct lp_closure_index *index, struct lp_lua_frame frame) {
    if (__builtin_expect(!frame.closure, 1) || !lp_closure_entry(index, frame.closure))
        return frame.function;
    uint64_t key = lp_mix(frame.function, frame.closure);
    uint64_t at = lp_lua_c_upvalues(layout, frame.closure), page = at >> 12;
    unsigned left = lp_lua_c_upvalue_count(layout, memory, frame.closure);
    for (int i = 0; left && i < LP_KEY_UPVALUES && at >> 12 == page; i++, left--) {
        key = lp_mix(key, lp_peek(memory, at, 8));
        at += lp_lua_value_size(layout);
    }
    return key;
}

/* Leaves `out` empty if no module holds the function. `memory` is checked, never NULL. Returns
 * whether the index has changed, and with it perhaps the key of any closure. */
bool lp_lua_module_name(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        struct lp_closure_index *index, uint64_t state, struct lp_lua_frame frame,
                        char *out, size_t size);

#endif
