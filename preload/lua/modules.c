#include "preload/lua/modules.h"

#include <string.h>

#include "preload/core/aside.h"
#include "preload/lua/describe.h"
#include "src/lua/function.h"

#define OURS "luaprof"

/* Returns whether the module is ours. */
static uint64_t write_module(uint64_t tagged, uint64_t name, uint64_t begin_stamp) {
    uint64_t end = lp_now();
    struct lp_description task;
    struct lp_long_event *out = lp_describe_start(&task, tagged, false, false)
                                    ? lp_write_reserve(sizeof *out + LP_MAX_LABEL)
                                    : NULL;
    if (!out) return false;
    struct lp_memory *memory = &task.probe.memory;
    size_t length = lp_peek_text(memory, lp_lua_text(&task.layout, memory, name), (char *)(out + 1),
                                 LP_MAX_LABEL);
    *out = (struct lp_long_event){begin_stamp, .kind = LP_EVENT_MODULE};
    bool is_ours = length == sizeof OURS - 1 && memcmp(out + 1, OURS, length) == 0;
    lp_write_commit(end, LP_LONG_EVENT, sizeof *out + length + 1);
    return is_ours;
}

static const char *read_once(uint64_t state, const char **rest, size_t *size) {
    const char *text = *rest;
    (void)state;
    *rest += *size = strlen(text);
    return text;
}

/* The folder comes last, so it hides no module that the program would find alone. */
static void offer_our_module(uint64_t tagged) {
    const char *code = "local path = ';' .. os.getenv('" LP_MODULES_VARIABLE "') .. '/?.so' "
                       "if not package.cpath:find(path, 1, true) then "
                       "package.cpath = package.cpath .. path end";
    const struct lp_runtime *runtime = lp_runtime_of(tagged);
    lp_lua_call *load = runtime->real[LP_API_lua_load], *call = runtime->real[LP_API_lua_pcallk];
    uint64_t state = tagged & LP_ADDRESS_MASK;
    if (!call) call = runtime->real[LP_API_lua_pcall];
    if (!load || !call || !runtime->api.address[LP_API_lua_settop]) return;
    if ((int)load(state, (long)read_once, (long)&code, (long)"=(luaprof)", 0, 0) != 0 ||
        (int)call(state, 0, 0, 0, 0, 0) != 0)
        LP_LUA_CALL(runtime, lua_settop, void (*)(uint64_t, int))(state, -2);
}

void lp_module_record(uint64_t tagged_state, uint64_t name, uint64_t begin_stamp) {
    if (!lp_thread_ready() || begin_stamp < lp_self.slot->identity.stamp || !lp_writer_begin())
        return;
    bool is_ours = lp_aside(tagged_state, name, begin_stamp, write_module);
    lp_writer_end();
    if (is_ours) offer_our_module(tagged_state);
}
