#include "src/lua/collector.h"

#define FIXED_BIT 0x20 /* 5.1 and LuaJIT keep it in their current white */
#define LAST_PHASE 8

static bool is_white(const struct lp_lua_traits *traits, uint64_t bytes) {
    unsigned white = bytes & 0xff & ~FIXED_BIT, phase = bytes >> 8 & 0xff;
    return (white == traits->first_white || white == traits->first_white * 2u) &&
           phase <= LAST_PHASE;
}

/* Hosts add or remove fields before it: skynet has no seed for its strings. */
struct lp_collector_form lp_collector_form_of(struct lp_lua_global global,
                                              struct lp_memory *memory) {
    static const int8_t shifts[] = {0, -4, 4, -8, 8, -16, 16};
    const struct lp_lua_traits *traits = lp_lua_traits_of(global.layout);
    if (!lp_lua_heap_bytes(global, memory)) return (struct lp_collector_form){NULL};
    for (size_t i = 0; i < sizeof shifts; i++) {
        uint8_t white = (uint8_t)(global.fields->white + shifts[i]);
        if (is_white(traits, lp_peek(memory, global.address + white, 2)))
            return (struct lp_collector_form){global.fields, white, traits->pause_phase,
                                              traits->generational_mode};
    }
    return (struct lp_collector_form){NULL};
}
