#include "preload/lua/entries.h"

#include "preload/core/aside.h"
#include "preload/lua/describe.h"
#include "src/lua/fit.h"

#define LONG_CALL 500    /* in units of `slow_call`; only a longer call has its callee named */
#define SAME_STACK 16384 /* bytes; a frame that is further up may be another C fiber's */

LP_THREAD_LOCAL struct lp_entries lp_entries;
LP_THREAD_LOCAL uint64_t lp_resume_frame;

static void set_depth(uint64_t stamp, uint32_t depth, unsigned callee) {
    lp_entries.depth = depth;
    lp_write_short(stamp, LP_RECORD_DEPTH, callee, depth);
}

void lp_entries_abandon(void) {
    lp_self.switches_stacks = true;
    if (!lp_writer_begin()) return;
    set_depth(lp_now(), 0, 0);
    lp_writer_end();
}

static void note_callee(struct lp_call_in *entry, uint64_t tagged, int arguments) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged)->layout);
    if (!layout->trust || arguments < 0) return;
    uint64_t top = lp_peek(NULL, (tagged & LP_ADDRESS_MASK) + layout->state[LP_L_TOP], 8);
    struct lp_lua_frame callee = lp_lua_function_in(
        layout, NULL, top - ((uint64_t)arguments + 1) * lp_lua_value_size(layout));
    if (callee.kind != LP_FRAME_LUA) return;
    entry->callee = callee.function;
    entry->code = lp_lua_reference(layout, NULL, callee.function + layout->closure);
}

static uint64_t key_of(const struct lp_call_in *entry, uint64_t tagged) {
    return lp_mix(lp_first_key(LP_BODY_KEY, LP_LOAD(lp_runtime_of(tagged)->layout)), entry->code);
}

void lp_entry_begin(struct lp_call_in *entry, uint64_t tagged_state, int arguments) {
    lp_entries_check(entry);
    *entry = (struct lp_call_in){lp_now(), lp_entries.frame, .outer_depth = lp_entries.depth};
    note_callee(entry, tagged_state, arguments);
    if (!lp_writer_begin()) return;
    lp_entries.frame = (uint64_t)entry;
    set_depth(entry->stamp, entry->outer_depth + 1, 0);
    lp_writer_end();
}

/* The function may have been collected by now, so it is only probed. */
static uint64_t describe_callee(uint64_t address, uint64_t tagged, uint64_t c) {
    const struct lp_call_in *entry = (const struct lp_call_in *)address;
    (void)c;
    struct lp_description task;
    struct lp_lua_frame callee = {LP_FRAME_LUA, entry->callee};
    if (!lp_describe_start(&task, tagged, false, false) ||
        !lp_lua_fit_function(&task.layout, &task.probe.memory, entry->callee) ||
        lp_lua_reference(&task.layout, &task.probe.memory, entry->callee + task.layout.closure) !=
            entry->code ||
        !lp_describe_stack_begin() ||
        !lp_describe_frame(&task, callee, (struct lp_lua_frame){LP_FRAME_END}))
        return 0;
    uint64_t key = key_of(entry, tagged);
    return lp_describe_stack_end(&task, (struct lp_long_stack_end){lp_cache_vacancy(key)}, key);
}

static LP_NOINLINE unsigned callee_of(const struct lp_call_in *entry, uint64_t tagged) {
    unsigned place = lp_cache_find(key_of(entry, tagged));
    return place || !entry->code ? place
                                 : (unsigned)lp_aside((uint64_t)entry, tagged, 0, describe_callee);
}

void lp_entry_end(const struct lp_call_in *entry, uint64_t tagged_state) {
    if (!lp_thread_ready() || !lp_writer_begin()) return;
    uint64_t stamp = lp_now();
    bool is_long = stamp - entry->stamp > LONG_CALL * lp_session.slow_call;
    unsigned callee = LP_UNLIKELY(is_long) ? callee_of(entry, tagged_state) : 0;
    if (lp_entries.depth > entry->outer_depth) {
        lp_entries.frame = entry->outer_frame;
        set_depth(stamp, entry->outer_depth, callee);
    }
    lp_writer_end();
}

static uint64_t is_suspended(uint64_t tagged, uint64_t b, uint64_t c) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged)->layout);
    struct lp_probe probe = lp_probe_new();
    uint64_t status = (tagged & LP_ADDRESS_MASK) + layout->state[LP_L_STATUS];
    (void)b, (void)c;
    return layout->trust && lp_peek(&probe.memory, status, 1) == LP_LUA_YIELD;
}

void lp_entries_check_resume(const void *frame) {
    bool is_above = lp_resume_frame && (uint64_t)frame - lp_resume_frame < SAME_STACK;
    if (lp_entries.depth || lp_self.switches_stacks || !lp_writer_begin()) return;
    if (is_above || (lp_self.state && lp_aside(lp_self.state, 0, 0, is_suspended))) {
        lp_resume_frame = 0;
        lp_writer_lose(lp_now());
        lp_thread_run(0);
    }
    lp_writer_end();
}

static uint64_t fit_layout(uint64_t tagged, uint64_t b, uint64_t c) {
    struct lp_description task;
    (void)b, (void)c;
    return lp_describe_start(&task, tagged, false, false);
}

void lp_entries_learn_layout(uint64_t tagged_state) {
    const struct lp_runtime *runtime = lp_runtime_of(tagged_state);
    if (LP_LOAD(runtime->layout)->trust || LP_LOAD(runtime->misfits) >= LP_MAX_MISFITS ||
        !lp_thread_ready() || !lp_writer_begin())
        return;
    lp_aside(tagged_state, 0, 0, fit_layout);
    lp_writer_end();
}
