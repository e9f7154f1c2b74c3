#include "preload/entries.h"

#include <errno.h>

#include "preload/describe.h"
#include "src/lua/fit.h"

#define LONG_CALL 500 /* times a slow call; only then is the callee worth naming */

static void set_depth(uint64_t stamp, uint32_t depth, unsigned callee) {
    lp_self.entry.depth = depth;
    lp_write_short(stamp, LP_RECORD_DEPTH, callee, depth);
}

void lp_entries_abandon(void) {
    if (!lp_writer_begin()) return;
    set_depth(lp_now(), 0, 0);
    lp_writer_end();
}

static void copy_callee(struct lp_entry *entry, uint64_t tagged, int arguments) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged)->layout);
    if (!layout->trust || arguments < 0) return;
    uint64_t size = lp_lua_value_size(layout);
    uint64_t top = lp_peek(NULL, (tagged & LP_ADDRESS_MASK) + layout->state[LP_L_TOP], 8);
    uint64_t slot = top - ((uint64_t)arguments + 1) * size;
    entry->callee[0] = lp_peek(NULL, slot, 8);
    entry->callee[1] = lp_peek(NULL, slot + size - 8, 8);
}

void lp_entry_begin(struct lp_entry *entry, uint64_t tagged_state, int arguments) {
    lp_entries_check(entry);
    *entry = (struct lp_entry){lp_now(), lp_self.entry.frame, .outer_depth = lp_self.entry.depth};
    copy_callee(entry, tagged_state, arguments);
    if (!lp_writer_begin()) return;
    lp_self.entry.frame = (uint64_t)entry;
    set_depth(entry->stamp, entry->outer_depth + 1, 0);
    lp_writer_end();
}

/* The function may have been collected by now, so it is only probed. */
static LP_NOINLINE unsigned describe_callee(const struct lp_entry *entry, uint64_t tagged) {
    struct lp_description task;
    if (!lp_describe_start(&task, tagged, false, false) || !entry->callee[0]) return 0;
    struct lp_memory *memory = &task.probe.memory;
    struct lp_lua_frame callee = lp_lua_function_in(&task.layout, memory, (uint64_t)entry->callee);
    if (callee.kind != LP_FRAME_LUA || !lp_lua_fit_function(&task.layout, memory, callee.function))
        return 0;
    uint64_t key =
        lp_mix(lp_first_key(LP_BODY_KEY, &task.layout),
               lp_lua_reference(&task.layout, memory, callee.function + task.layout.closure));
    unsigned place = lp_cache_find(key);
    if (place || !lp_describe_stack_begin() ||
        !lp_describe_frame(&task, callee, (struct lp_lua_frame){LP_FRAME_END}))
        return place;
    return lp_describe_stack_end(&task, (struct lp_long_stack_end){lp_cache_vacancy(key)}, key);
}

void lp_entry_end(const struct lp_entry *entry, uint64_t tagged_state) {
    if (!lp_thread_ready() || !lp_writer_begin()) return;
    uint64_t stamp = lp_now();
    unsigned callee = 0;
    if (LP_UNLIKELY(stamp - entry->stamp > LONG_CALL * lp_session.slow_call)) {
        int saved = errno;
        callee = describe_callee(entry, tagged_state);
        errno = saved;
    }
    if (lp_self.entry.depth > entry->outer_depth) {
        lp_self.entry.frame = entry->outer_frame;
        set_depth(stamp, entry->outer_depth, callee);
    }
    lp_writer_end();
}

static LP_NOINLINE void fit_layout(uint64_t tagged) {
    int saved = errno;
    struct lp_description task;
    lp_describe_start(&task, tagged, false, false);
    errno = saved;
}

void lp_entries_learn_layout(uint64_t tagged_state) {
    if (LP_LOAD(lp_runtime_of(tagged_state)->layout)->trust || !lp_thread_ready() ||
        !lp_writer_begin())
        return;
    fit_layout(tagged_state);
    lp_writer_end();
}
