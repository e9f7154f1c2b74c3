#include "preload/lua/census.h"

#include <errno.h>

#include "preload/core/probe.h"
#include "preload/core/thread.h"
#include "src/lua/global.h"

/* A high limit is harmless here: lua_close is about to free each object, which takes far longer. */
#define MAX_OBJECTS (UINT64_C(1) << 26)

/* An exit frees no objects, so this limit keeps our delay to some milliseconds. */
#define MAX_OBJECTS_AT_EXIT (UINT64_C(1) << 19)

/* `memory` is NULL where the list can be trusted. */
static void list_coroutines(struct lp_lua_global global, struct lp_memory *memory,
                            struct lp_lua_objects objects) {
    if (!objects.at || !lp_writer_begin()) return;
    uint64_t stamp = lp_now(), lost = lp_self.lost;
    for (uint64_t state; (state = lp_lua_next_thread(global, memory, &objects));)
        lp_write_short(stamp, LP_RECORD_STATE, LP_STATE_EXISTS, state);
    if (objects.whole && lp_self.lost == lost)
        lp_write_short(stamp, LP_RECORD_STATE, LP_STATE_CENSUS_END, global.address);
    lp_writer_end();
}

void lp_census(const struct lp_lua_layout *layout, uint64_t global_address) {
    int saved = errno;
    struct lp_probe probe = lp_probe_new();
    struct lp_lua_global global = lp_lua_global_at(layout, &probe.memory, global_address);
    uint64_t first = lp_lua_first_object(global, &probe.memory);
    if (first) list_coroutines(global, NULL, (struct lp_lua_objects){first, MAX_OBJECTS});
    errno = saved;
}

void lp_census_at_exit(const struct lp_lua_layout *layout, uint64_t state) {
    if (!layout->trust) return;
    int saved = errno;
    struct lp_probe probe = lp_probe_new();
    struct lp_lua_global global =
        lp_lua_global_at(layout, &probe.memory, lp_lua_global(layout, &probe.memory, state));
    uint64_t first = lp_lua_first_object(global, &probe.memory);
    if (first)
        list_coroutines(global, &probe.memory, (struct lp_lua_objects){first, MAX_OBJECTS_AT_EXIT});
    errno = saved;
}
