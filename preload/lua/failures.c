/* Some programs end millions of coroutines with errors. So a known stack with a string, or with the
 * same table as before, is read directly and costs no system call. */
#include "preload/lua/failures.h"

#include "preload/core/aside.h"
#include "preload/lua/stacks.h"
#include "src/lua/error_value.h"
#include "src/wire/text.h"

/* The status, in every version. After any other the state may be damaged. */
#define RUNTIME_ERROR 2
#define JIT_CDATA 10

/* A hash of the table and the stack of this thread's last record, if that had a table. */
static LP_THREAD_LOCAL uint32_t last_table;

/* By runtime. A stale one is harmless, since tables are read through probes. */
static _Atomic struct lp_table_form forms[LP_MAX_RUNTIMES];

static bool read_directly(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    (void)memory;
    memcpy(out, (const void *)address, size);
    return true;
}

static bool write_failure(uint64_t stamp, struct lp_tables *tables, uint64_t value,
                          struct lp_long_failure failure) {
    struct lp_long_failure *out = lp_write_reserve(sizeof *out + LP_MAX_MESSAGE);
    if (!out) return false;
    char *text = (char *)(out + 1);
    *out = failure;
    lp_lua_read_error(tables, value, out, text);
    lp_write_commit(stamp, LP_LONG_FAILURE, sizeof *out + strnlen(text, LP_MAX_MESSAGE - 1) + 1);
    return true;
}

static struct lp_table_form form_of_tables(struct lp_description *task, uint64_t tagged) {
    struct lp_memory *memory = &task->probe.memory;
    struct lp_table_form form = LP_LOAD(forms[tagged >> LP_RUNTIME_SHIFT]);
    if (form.nodes) return form;
    struct lp_tables found =
        lp_tables_open(&task->layout, memory, lp_lua_global(&task->layout, memory, task->state));
    if (found.modules.at) LP_STORE(forms[tagged >> LP_RUNTIME_SHIFT], form = found.form);
    return form;
}

static uint64_t write_with_probes(uint64_t tagged, uint64_t stamp, uint64_t stack) {
    struct lp_description task;
    if (!lp_describe_start(&task, tagged, false, false)) return false;
    struct lp_memory *memory = &task.probe.memory;
    struct lp_tables tables = {&task.layout, memory, .form = form_of_tables(&task, tagged)};
    return write_failure(stamp, &tables, lp_lua_error_slot(&task.layout, memory, task.state),
                         (struct lp_long_failure){task.state, .stack = (uint16_t)stack});
}

static void write_whole_state(uint64_t stamp, uint64_t tagged, unsigned stack) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged)->layout);
    struct lp_long_failure failure = {tagged & LP_ADDRESS_MASK, .stack = (uint16_t)stack};
    uint64_t value = lp_lua_error_slot(layout, NULL, failure.state);
    uint64_t table = lp_lua_object_in(layout, NULL, value, LP_T_TABLE, LP_JIT_TABLE);
    uint32_t hash = table ? (uint32_t)lp_mix(lp_mix(table, 0), stack) | 1 : 0;
    bool is_written;
    if (!table) {
        is_written = write_failure(
            stamp, &(struct lp_tables){layout, &(struct lp_memory){read_directly}}, value, failure);
    } else if (hash == last_table) {
        failure.form = LP_ERROR_REPEATED;
        is_written = lp_write_long(stamp, LP_LONG_FAILURE, &failure, sizeof failure, NULL);
    } else {
        is_written = lp_aside(tagged, stamp, stack, write_with_probes);
    }
    last_table = is_written ? hash : 0;
}

void lp_record_failure(uint64_t stamp, uint64_t tagged_state, int status) {
    if (status <= LP_LUA_YIELD || !lp_writer_begin()) return;
    bool is_whole = status == RUNTIME_ERROR && LP_LOAD(lp_runtime_of(tagged_state)->reads_failures);
    unsigned stack = lp_stack_at_failure(tagged_state, is_whole);
    if (is_whole) {
        write_whole_state(stamp, tagged_state, stack);
    } else {
        last_table = 0;
        lp_aside(tagged_state, stamp, stack, write_with_probes);
    }
    lp_writer_end();
}

/* The first word that a cdata holds, or 0. Even an empty one is followed by the allocator's memory.
 */
static uint64_t raised_pointer(uint64_t tagged) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged)->layout);
    uint64_t value = lp_lua_error_slot(layout, NULL, tagged & LP_ADDRESS_MASK);
    if (lp_jit_value_type(layout, NULL, value) != JIT_CDATA) return 0;
    return lp_peek(NULL, lp_jit_object(layout, NULL, value) + 2 * (uint64_t)layout->reference, 8);
}

static void write_message(uint64_t tagged, unsigned stack, const char *message) {
    struct lp_long_failure *out = lp_write_reserve(sizeof *out + LP_MAX_MESSAGE);
    if (!out) return;
    char *text = (char *)(out + 1);
    text[0] = '\0';
    lp_append(text, LP_MAX_MESSAGE, message);
    size_t length = strnlen(text, LP_MAX_MESSAGE - 1);
    *out = (struct lp_long_failure){tagged & LP_ADDRESS_MASK, 0, (uint16_t)stack, LP_ERROR_MESSAGE,
                                    length == LP_MAX_MESSAGE - 1};
    lp_write_commit(lp_now(), LP_LONG_FAILURE, sizeof *out + length + 1);
}

void lp_record_caught_failure(uint64_t tagged_state, int status, unsigned stack,
                              lp_error_reader *message_at) {
    if (!lp_writer_begin()) return;
    const char *message = status == RUNTIME_ERROR ? message_at(raised_pointer(tagged_state)) : NULL;
    if (message || status != RUNTIME_ERROR) last_table = 0;
    if (message)
        write_message(tagged_state, stack, message);
    else if (status == RUNTIME_ERROR)
        write_whole_state(lp_now(), tagged_state, stack);
    else
        lp_aside(tagged_state, lp_now(), 0, write_with_probes);
    lp_writer_end();
}

void lp_failures_forget_thread(void) {
    last_table = 0;
}
