#include "preload/modules.h"

#include <errno.h>

#include "preload/describe.h"
#include "src/lua/function.h"

void lp_module_record(uint64_t tagged_state, uint64_t name, uint64_t begin_stamp) {
    if (!lp_thread_ready() || begin_stamp < lp_self.slot->identity.stamp || !lp_writer_begin())
        return;
    int saved = errno;
    uint64_t end = lp_now();
    struct lp_description task;
    struct lp_long_module *out = lp_describe_start(&task, tagged_state, false, false)
                                     ? lp_write_reserve(sizeof *out + LP_MAX_LABEL)
                                     : NULL;
    if (out) {
        struct lp_memory *memory = &task.probe.memory;
        size_t length = lp_peek_text(memory, lp_lua_text(&task.layout, memory, name),
                                     (char *)(out + 1), LP_MAX_LABEL);
        out->begin_stamp = begin_stamp;
        lp_write_commit(end, LP_LONG_MODULE, sizeof *out + length + 1);
    }
    errno = saved;
    lp_writer_end();
}
