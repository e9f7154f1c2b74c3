#include "src/lua/roots.h"

#include "src/lua/global.h"
#include "src/lua/thread.h"

#define MAX_SHIFT 64
#define MAX_STATE_SIZE 384
#define MAX_GLOBAL_SIZE 4096
#define MAIN_FIELD_END 448 /* the global state names its main thread before this */
#define REGISTRY_END 192   /* and from 5.2 its registry before this */
#define CHECKED_OBJECTS 8
#define LAST_TYPE 12
#define MAX_OBJECTS (UINT64_C(1) << 31)
#define CLOSED_BYTES 2560 /* more than a global state, and less than any open heap from 5.2 */

static uint64_t word(const uint8_t *bytes, size_t size) {
    return size == 4 ? lp_peek(NULL, (uintptr_t)bytes, 4) : lp_peek(NULL, (uintptr_t)bytes, 8);
}

/* Before 5.5 the global state follows the main thread. */
static uint64_t global_after(const uint8_t *bytes, uint64_t address, unsigned field, size_t size) {
    uint64_t distance = word(bytes + field, size) - address;
    if (distance <= field || distance > MAX_STATE_SIZE) return 0;
    for (uint64_t at = distance; at < distance + MAIN_FIELD_END; at += size)
        if (word(bytes + at, size) == address) return address + distance;
    return 0;
}

static uint64_t global_around(const uint8_t *bytes, uint64_t address, unsigned field) {
    uint64_t global = word(bytes + field, 8);
    return global < address && address - global < MAX_GLOBAL_SIZE ? global : 0;
}

static bool has_main_header(const struct lp_lua_traits *traits, const uint8_t *bytes) {
    return bytes[8] == LP_T_THREAD && (traits->main_has_next || !word(bytes, 8));
}

uint64_t lp_lua_main_signature(enum lp_lua_family family, const uint8_t *bytes, uint64_t address) {
    if (family == LP_LUA_JIT) {
        uint64_t wide = bytes[9] == LP_JIT_THREAD ? global_after(bytes, address, 16, 8) : 0;
        return wide || bytes[5] != LP_JIT_THREAD ? wide : global_after(bytes, address, 8, 4);
    }
    const struct lp_lua_traits *traits = &lp_lua_traits[family];
    if (!has_main_header(traits, bytes)) return 0;
    unsigned stock = traits->layout.state[LP_L_GLOBAL];
    uint64_t global = 0;
    for (unsigned shift = 0; !global && shift <= MAX_SHIFT; shift += 8) {
        /* What lies just before a main thread of 5.5 could pass for one with more fields. */
        if (shift && traits->main_is_in_global && has_main_header(traits, bytes + shift)) return 0;
        global = traits->main_is_in_global ? global_around(bytes, address, stock + shift)
                                           : global_after(bytes, address, stock + shift, 8);
    }
    return global;
}

/* Whether the list rightly ends at `object`, which it does only if that is the registry. */
static bool is_oldest(const struct lp_lua_layout *layout, struct lp_memory *memory,
                      const struct lp_lua_census *census, uint64_t object) {
    if (!lp_lua_traits_of(layout)->list_ends_in_registry) return false;
    for (uint64_t at = census->global; at < census->global + REGISTRY_END; at += 8)
        if (lp_peek(memory, at, 8) == object && (lp_peek(memory, at + 8, 1) & 15) == LP_T_TABLE)
            return true;
    return false;
}

/* Passes the object at hand, and returns its type; or ends the walk and returns 0. */
static unsigned step(const struct lp_lua_layout *layout, struct lp_memory *memory,
                     struct lp_lua_census *census) {
    uint64_t object = census->at;
    unsigned type = lp_lua_object_type(layout, memory, object);
    census->at = 0;
    census->whole = object == census->main;
    bool is_object = (type >= LP_T_STRING && type <= LAST_TYPE) ||
                     !census->steps; /* the newest may not have its type yet */
    if (census->whole || !is_object || object == census->landmark || ++census->steps > MAX_OBJECTS)
        return 0;
    if (!(census->steps & (census->steps - 1))) census->landmark = object;
    census->at = lp_lua_reference(layout, memory, object);
    if (!census->at) census->whole = is_oldest(layout, memory, census, object);
    return type;
}

static bool starts_well(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        struct lp_lua_census census) {
    while (census.at && census.steps < CHECKED_OBJECTS) step(layout, memory, &census);
    return census.at || (census.whole && census.steps >= 2); /* a registry and the globals */
}

/* Where a host has moved the head of the list, it is still the first field that leads into it. */
struct lp_lua_census lp_lua_census(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                   uint64_t main) {
    struct lp_lua_global global =
        lp_lua_global_at(layout, memory, lp_lua_global(layout, memory, main));
    struct lp_lua_census census = {.main = main, .global = global.address};
    for (unsigned shift = 0; global.fields && shift <= MAX_SHIFT; shift += 8) {
        uint64_t field = global.address + global.fields->objects + shift;
        census.at = lp_lua_reference(layout, memory, field);
        if (starts_well(layout, memory, census)) return census;
        if (lp_lua_is_jit(layout) || lp_lua_object_type(layout, memory, census.at) >= LP_T_STRING)
            break; /* it is the head, and what follows is changing */
    }
    census.at = 0;
    return census;
}

uint64_t lp_lua_census_next(const struct lp_lua_layout *layout, struct lp_memory *memory,
                            struct lp_lua_census *census) {
    unsigned thread = lp_lua_thread_type(layout);
    for (uint64_t object; (object = census->at);)
        if (step(layout, memory, census) == thread &&
            lp_lua_global(layout, memory, object) == census->global)
            return object;
    return 0;
}

/* lua_close empties the collector's list. From 5.2 the global state keeps other pointers to freed
 * objects, which may pass for the list, so the heap's size decides. */
bool lp_lua_is_open(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t main) {
    if (!lp_lua_is_thread(layout, memory, main)) return false;
    if (lp_lua_is_active(layout, memory, main)) return true;
    struct lp_lua_census census = lp_lua_census(layout, memory, main);
    uint64_t bytes = lp_lua_heap_bytes(lp_lua_global_at(layout, memory, census.global), memory);
    bool dangles = lp_lua_shows_freeing(layout);
    return census.at && !(dangles && bytes && bytes < CLOSED_BYTES);
}
