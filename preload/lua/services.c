#include "preload/lua/services.h"

#include "preload/core/aside.h"
#include "preload/lua/describe.h"
#include "src/lua/skynet.h"
#include "src/wire/mix.h"
#include "src/wire/names.h"

#define PLACES 4096

_Atomic bool lp_has_services;

/* The states that have been asked. One that loses its place is only asked again. */
static _Atomic uint64_t asked[PLACES];

static _Atomic uint64_t *place_of(uint64_t global) {
    return &asked[(lp_mix(0, global) >> 32) % PLACES];
}

void lp_services_examine(struct lp_dynamic object) {
    if (lp_dynamic_lookup(object, LP_SKYNET_EXPORT)) LP_STORE(lp_has_services, true);
}

static uint64_t write_name(uint64_t tagged, uint64_t global, uint64_t c) {
    struct lp_description task;
    (void)c;
    if (!lp_describe_start(&task, tagged, false, false)) return false;
    struct lp_tables tables = lp_tables_open(&task.layout, &task.probe.memory, global);
    struct lp_long_script *out = lp_write_reserve(sizeof *out + LP_MAX_TARGET);
    if (!out || !lp_skynet_service(&tables, (char *)(out + 1), LP_MAX_TARGET)) return false;
    *out = (struct lp_long_script){(tagged & ~LP_ADDRESS_MASK) | global, LP_SCRIPT_IS_SERVICE};
    lp_write_commit(lp_now(), LP_LONG_SCRIPT,
                    sizeof *out + strnlen((char *)(out + 1), LP_MAX_TARGET - 1) + 1);
    return true;
}

void lp_service_record_name(uint64_t tagged_state) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged_state)->layout);
    if (!layout->trust) return;
    uint64_t global = lp_lua_global(layout, NULL, tagged_state & LP_ADDRESS_MASK);
    if (LP_LOAD(*place_of(global)) == global) return;
    LP_STORE(*place_of(global), global);
    lp_aside(tagged_state, global, 0, write_name);
}

void lp_service_forget(uint64_t global) {
    if (LP_LOAD(lp_has_services)) LP_STORE(*place_of(global), 0);
}
