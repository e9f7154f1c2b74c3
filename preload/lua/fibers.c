#include "preload/lua/fibers.h"

#include "preload/core/aside.h"
#include "preload/lua/count.h"
#include "src/lua/thread.h"

#define SEARCH_REACH 16384 /* bytes of C stack, from one call into Lua to the next */
#define FRAME_REACH 64     /* LuaJIT's C frame holds its state within so many bytes */
#define PAGE 4096

static const struct lp_fiber_host *host;

static LP_THREAD_LOCAL struct lp_fiber own;

/* The stack of the last error that the running fiber has raised since it was resumed, or 0. */
static LP_THREAD_LOCAL uint16_t raised_at;

void lp_fibers_follow(const struct lp_fiber_host *fiber_host) {
    host = fiber_host;
    LP_STORE(lp_switches_are_hooked, true);
}

static const struct lp_lua_layout *layout_of(uint64_t tagged) {
    return LP_LOAD(lp_runtime_of(tagged)->layout);
}

/* For a state that has not been freed. */
static uint64_t c_frame_of(uint64_t tagged) {
    const struct lp_lua_layout *layout = layout_of(tagged);
    return layout->trust ? lp_lua_c_frame(layout, NULL, tagged & LP_ADDRESS_MASK) : 0;
}

static void write_record(enum lp_record_kind kind, unsigned small, uint64_t tagged) {
    if (!lp_writer_begin()) return;
    lp_write_short(lp_now(), kind, small, tagged & LP_ADDRESS_MASK);
    lp_writer_end();
}

/* Starting and ending */

void lp_fiber_begin(uint64_t tagged_state, int arguments) {
    const struct lp_lua_layout *layout = layout_of(tagged_state);
    struct lp_long_start start = {.state = tagged_state & LP_ADDRESS_MASK};
    uint64_t top = lp_peek(NULL, start.state + layout->state[LP_L_TOP], 8);
    uint64_t function = top - 8 * ((uint64_t)arguments + 1);
    own = (struct lp_fiber){tagged_state, host->running()};
    if (!lp_writer_begin()) return;
    lp_stack_of_body(tagged_state, (long)(function + lp_jit_frame_size(layout)), &start);
    start.state = tagged_state;
    lp_write_long(lp_now(), LP_LONG_START, &start, sizeof start, NULL);
    lp_writer_end();
    host->tell_name(own.address, &own.name_key, false);
}

void lp_fiber_see_error(uint64_t tagged_state) {
    if (tagged_state != own.state || own.is_found || !lp_thread_ready()) return;
    raised_at = 0;
    if (!lp_writer_begin()) return;
    raised_at = (uint16_t)lp_stack_at_switch(tagged_state);
    lp_writer_end();
}

void lp_fiber_end(uint64_t tagged_state, int status) {
    if (!lp_thread_ready() || own.state != tagged_state) return;
    if (!own.is_found) host->tell_name(own.address, &own.name_key, false);
    if (status) lp_record_caught_failure(tagged_state, status, raised_at, host->message_at);
    write_record(status ? LP_RECORD_FAIL : LP_RECORD_RETURN, 0, tagged_state);
    raised_at = 0;
    own = (struct lp_fiber){0};
}

static uint64_t is_active(uint64_t tagged, uint64_t b, uint64_t c) {
    struct lp_probe probe = lp_probe_new();
    (void)b, (void)c;
    return lp_lua_is_active(layout_of(tagged), &probe.memory, tagged & LP_ADDRESS_MASK);
}

/* This comes before each run of the collector, so the state is still there if that is hooked. */
static void see_whether_found_has_ended(void) {
    if (LP_LIKELY(!own.is_found) ||
        (lp_self.switches_stacks ? lp_aside(own.state, 0, 0, is_active) : c_frame_of(own.state)))
        return;
    if (lp_self.state == own.state) lp_thread_run(0);
    lp_fiber_end(own.state, 0);
}

enum lp_fiber_call lp_fibers_see_call(uint64_t tagged_state, enum lp_api hook) {
    if (!LP_LOAD(lp_switches_are_hooked)) {
        lp_switches_check();
        return LP_PLAIN_CALL;
    }
    see_whether_found_has_ended();
    lp_entries_learn_layout(tagged_state);
    const struct lp_lua_layout *layout = layout_of(tagged_state);
    if (lp_is_at_home() || !layout->trust || !lp_lua_is_jit(layout) ||
        tagged_state == lp_self.state || tagged_state == own.state)
        return LP_PLAIN_CALL;
    if (c_frame_of(tagged_state)) return LP_CALL_BORROWS_STATE;
    bool is_outermost = !lp_self.state && !own.state && !LP_LOAD(lp_self.slot->found_state);
    return is_outermost && hook == LP_API_lua_pcall ? LP_CALL_STARTS_FIBER : LP_PLAIN_CALL;
}

void lp_fibers_doubt_state(uint64_t collecting) {
    see_whether_found_has_ended();
    if (LP_LOAD(lp_switches_are_hooked)) return;
    if (lp_may_have_switched()) lp_switches_see_running(collecting);
    bool is_sure;
    uint64_t tagged = lp_last_state(&is_sure);
    if (collecting == lp_state_trust.unmarked) lp_state_trust.unmarked = 0;
    if (!tagged || tagged == collecting) return;
    uint64_t frame = is_sure ? c_frame_of(tagged) : 0;
    if (frame && !lp_is_home(frame)) lp_self.switches_stacks = true;
    lp_state_trust.unmarked = tagged;
}

/* Fibers from before an attachment */

/* The outermost state that has a C frame above `from`, or 0. */
static uint64_t search_stack(uint64_t tagged_main, uint64_t from, uint64_t c) {
    const struct lp_lua_layout *layout = layout_of(tagged_main);
    struct lp_probe probe = lp_probe_new();
    struct lp_memory *memory = &probe.memory;
    uint64_t global = lp_lua_global(layout, memory, tagged_main & LP_ADDRESS_MASK), found = 0;
    char byte;
    (void)c;
    for (uint64_t at = from, end = from + SEARCH_REACH; at < end; at += layout->reference) {
        if ((at == from || at % PAGE == 0) && !memory->read(memory, at, &byte, 1)) break;
        uint64_t state = lp_lua_reference(layout, NULL, at);
        if (state < PAGE || state % 8 || !lp_lua_is_thread(layout, memory, state) ||
            lp_lua_global(layout, memory, state) != global ||
            at - lp_lua_c_frame(layout, memory, state) >= FRAME_REACH)
            continue;
        found = state | (tagged_main & ~LP_ADDRESS_MASK);
        end = at + SEARCH_REACH;
    }
    return found;
}

/* Returns whether the fiber is in Lua. */
static LP_NOINLINE bool find(uint64_t fiber, uint64_t stack_pointer) {
    uint64_t main = host->main_state();
    if (!main || lp_is_home(stack_pointer)) return false;
    lp_entries_learn_layout(main);
    uint64_t state = layout_of(main)->trust ? lp_aside(main, stack_pointer, 0, search_stack) : 0;
    if (!state) return false;
    own = (struct lp_fiber){state, fiber, .is_found = true};
    host->tell_name(fiber, &own.name_key, true); /* the launcher has read it */
    lp_self.switches_stacks = lp_runtime_of(state)->misses_collector;
    if (!lp_self.state) lp_thread_run(state);
    return true;
}

void lp_fiber_adopt(uint64_t fiber, uint64_t stack_pointer) {
    if (lp_thread_ready() && find(fiber, stack_pointer))
        write_record(LP_RECORD_RESUME, 0, own.state);
}

/* The launcher has watched what the thread was running when it attached, and need do so no more. */
static LP_NOINLINE void see_first_switch(uint64_t fiber) {
    lp_self.fibers = LP_HOOKED_SWITCHES;
    if (!lp_session.counts) lp_self.quick_floor = 0;
    LP_STORE(lp_self.slot->found_state, 0);
    write_record(LP_RECORD_STATE, LP_STATE_HOOKED_SWITCH, 0);
    if (!own.state) find(fiber, (uint64_t)lp_stack_pointer());
}

/* Switching */

static void write_leaving(enum lp_record_kind kind, uint64_t tagged, uint64_t flag) {
    if (!lp_writer_begin()) return;
    uint64_t stamp = lp_now();
    lp_write_short(stamp, kind, lp_stack_at_switch(tagged), (tagged & LP_ADDRESS_MASK) | flag);
    lp_writer_end();
}

static void record_parking(void) {
    if (LP_UNLIKELY(lp_session.counts) && lp_self.state) lp_count_leave(lp_self.state);
    if (lp_self.state && lp_self.state != own.state)
        write_leaving(LP_RECORD_PARK, lp_self.state, own.state ? LP_PARK_WITHIN_FIBER : 0);
    if (lp_entries.depth) write_record(LP_RECORD_DEPTH, 0, 0);
    if (!own.state) return;
    host->tell_name(own.address, &own.name_key, false);
    write_leaving(LP_RECORD_YIELD, own.state, 0);
}

void lp_fiber_park(struct lp_parked_fiber *parked, uint64_t fiber) {
    *parked = (struct lp_parked_fiber){.fiber.address = fiber};
    if (!lp_thread_ready()) return;
    if (LP_UNLIKELY(lp_self.fibers != LP_HOOKED_SWITCHES)) see_first_switch(fiber);
    see_whether_found_has_ended();
    record_parking();
    *parked = (struct lp_parked_fiber){
        own, lp_entries, lp_self.state, lp_state_trust.unsure, lp_self.switches_stacks, true};
    own = (struct lp_fiber){0};
    raised_at = 0;
    lp_entries = (struct lp_entries){0};
    lp_self.switches_stacks = false;
    lp_thread_run(0);
}

void lp_fiber_unpark(const struct lp_parked_fiber *parked) {
    if (!lp_thread_ready()) return;
    if (LP_UNLIKELY(!parked->is_known)) {
        lp_fiber_adopt(parked->fiber.address, (uint64_t)lp_stack_pointer());
        return;
    }
    own = parked->fiber;
    lp_entries = parked->entries;
    lp_state_trust.unsure = parked->unsure;
    lp_self.switches_stacks = parked->switches_stacks;
    if (own.state) write_record(LP_RECORD_RESUME, 0, own.state);
    if (lp_entries.depth) write_record(LP_RECORD_DEPTH, 0, lp_entries.depth);
    if (parked->innermost && parked->innermost != own.state)
        write_record(LP_RECORD_UNPARK, 0, parked->innermost);
    lp_thread_run(parked->innermost);
}

void lp_fibers_forget_thread(void) {
    raised_at = 0;
    own = (struct lp_fiber){0};
}
