#include "preload/lua/scripts.h"

#include "preload/core/aside.h"
#include "preload/lua/describe.h"
#include "src/lua/fit.h"
#include "src/lua/function.h"
#include "src/lua/tables.h"
#include "src/wire/names.h"

/* A hash of the global state of this thread's last record. */
static LP_THREAD_LOCAL uint32_t last_state;

LP_THREAD_LOCAL uint64_t lp_entered_global;

void lp_write_entered(uint64_t global) {
    if (!lp_thread_ready() || !lp_writer_begin()) return;
    lp_entered_global = global;
    lp_write_short(lp_now(), LP_RECORD_STATE, LP_STATE_ENTERED, global);
    lp_writer_end();
}

/* The name is taken from the function, since a dumped one keeps that of its own source, unless
 * it was stripped. A state without libraries only compiles code for others. */
static uint64_t write_script(uint64_t tagged, uint64_t chunk_name, uint64_t c) {
    struct lp_description task;
    struct lp_lua_layout *layout = &task.layout;
    struct lp_memory *memory = &task.probe.memory;
    struct lp_lua_function function;
    (void)c;
    if (!lp_describe_start(&task, tagged, false, false)) return false;
    uint64_t top = lp_peek(memory, task.state + layout->state[LP_L_TOP], 8);
    uint64_t global = lp_lua_global(layout, memory, task.state);
    struct lp_lua_frame loaded =
        lp_lua_function_in(layout, memory, top - lp_lua_value_size(layout));
    if (loaded.kind != LP_FRAME_LUA || !lp_lua_fit_function(layout, memory, loaded.function) ||
        !lp_lua_function(layout, memory, loaded.function, &function) ||
        !lp_tables_open(layout, memory, global).modules.at)
        return false;
    struct lp_long_script *out = lp_write_reserve(sizeof *out + LP_MAX_TARGET);
    if (!out) return false;
    *out = (struct lp_long_script){(tagged & ~LP_ADDRESS_MASK) | global, function.defined};
    char *text = (char *)(out + 1);
    size_t length =
        lp_peek_text(memory, lp_lua_text(layout, memory, function.source), text, LP_MAX_TARGET);
    if (length <= strlen("=?")) length = lp_peek_text(memory, chunk_name, text, LP_MAX_TARGET);
    lp_write_commit(lp_now(), LP_LONG_SCRIPT, sizeof *out + length + 1);
    return true;
}

/* Loading a file costs far more than this record. Other code counts only as a state's first. */
void lp_script_loaded(uint64_t tagged_state, const char *chunk_name) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged_state)->layout);
    if (lp_self.state == tagged_state) lp_note_entered(tagged_state); /* the layout may be new */
    if (!layout->trust || !chunk_name || (chunk_name[0] != '@' && chunk_name[0] != '=')) return;
    uint32_t state = (uint32_t)(lp_lua_global(layout, NULL, tagged_state & LP_ADDRESS_MASK) >> 4);
    if ((state == last_state && chunk_name[0] != '@') || !lp_thread_ready() || !lp_writer_begin())
        return;
    last_state = state;
    lp_aside(tagged_state, (uint64_t)chunk_name, 0, write_script);
    lp_writer_end();
}

void lp_scripts_forget_state(void) {
    last_state = 0;
    lp_entered_global = 0;
}
