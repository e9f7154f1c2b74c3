#include "preload/lua/modules.h"

#include "preload/core/aside.h"
#include "preload/lua/describe.h"
#include "src/lua/function.h"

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
    lp_write_commit(end, LP_LONG_EVENT, sizeof *out + length + 1);
    return true;
}

void lp_module_record(uint64_t tagged_state, uint64_t name, uint64_t begin_stamp) {
    if (!lp_thread_ready() || begin_stamp < lp_self.slot->identity.stamp || !lp_writer_begin())
        return;
    lp_aside(tagged_state, name, begin_stamp, write_module);
    lp_writer_end();
}
