#include "preload/lua/switches.h"

#include "preload/core/aside.h"
#include "preload/core/probe.h"
#include "preload/core/sandbox.h"
#include "preload/core/thread.h"
#include "src/lua/thread.h"

/* From a call into Lua to a call out of it. Fibers' stacks may touch, but none is smaller. */
#define CALL_REACH 16384

_Atomic bool lp_switches_are_hooked;

static uint64_t c_frame_of(uint64_t tagged, uint64_t b, uint64_t c) {
    const struct lp_lua_layout *layout = LP_LOAD(lp_runtime_of(tagged)->layout);
    struct lp_probe probe = lp_probe_new();
    uint64_t state = tagged & LP_ADDRESS_MASK;
    (void)b, (void)c;
    if (!layout->trust || !lp_lua_is_thread(layout, &probe.memory, state)) return 0;
    return lp_lua_c_frame(layout, &probe.memory, state);
}

/* Without a system call, a signal's stack cannot be told from a fiber's. */
static LP_NOINLINE bool is_on_signal_stack(void) {
    return !lp_is_at_home() && !lp_sandbox_is_hushed() && !lp_is_off_signal_stack();
}

static void leave_home(void) {
    lp_self.fibers = LP_ON_FIBERS;
    lp_self.switches_stacks = true;
    if (!lp_session.counts) lp_self.quick_floor = 0;
}

static uint64_t tell_of_switch(uint64_t a, uint64_t b, uint64_t c) {
    (void)a, (void)b, (void)c;
    lp_self.fibers = LP_HIDDEN_SWITCHES;
    lp_write_short(lp_now(), LP_RECORD_STATE, LP_STATE_HIDDEN_SWITCH, 0);
    lp_writer_notice(LP_NOTICE_HIDDEN_SWITCH);
    return 0;
}

static bool is_on_this_stack(uint64_t frame) {
    uint64_t here = (uint64_t)lp_stack_pointer();
    return frame > here && (frame - here < CALL_REACH || (lp_is_home(frame) && lp_is_home(here)));
}

/* The steps call each other last, so that only one at a time takes of a fiber's stack. */
static LP_NOINLINE bool note_switch(void) {
    if (lp_self.fibers != LP_HIDDEN_SWITCHES && !is_on_signal_stack())
        lp_aside(0, 0, 0, tell_of_switch);
    return false;
}

static LP_NOINLINE bool was_entered_here(uint64_t tagged_state) {
    uint64_t frame = lp_aside(tagged_state, 0, 0, c_frame_of);
    return frame && (is_on_this_stack(frame) || note_switch());
}

bool lp_is_running_here(uint64_t tagged_state) {
    if (LP_LOAD(lp_switches_are_hooked)) return true;
    if (lp_self.fibers == LP_NO_FIBERS) {
        if (is_on_signal_stack()) return true;
        leave_home();
    }
    return tagged_state && was_entered_here(tagged_state);
}

void lp_switches_check(void) {
    if (lp_self.fibers == LP_HIDDEN_SWITCHES || !lp_writer_begin()) return;
    lp_is_running_here(lp_self.state);
    lp_writer_end();
}

void lp_switches_see_running(uint64_t tagged_state) {
    if (lp_self.fibers == LP_NO_FIBERS || lp_self.state != tagged_state) lp_switches_check();
    if (lp_self.fibers == LP_NO_FIBERS || lp_self.state == tagged_state) return;
    bool knows_none = !lp_self.state && !LP_LOAD(lp_self.slot->found_state);
    if ((knows_none || lp_self.fibers == LP_HIDDEN_SWITCHES) && !lp_is_at_home() &&
        is_on_this_stack(lp_aside(tagged_state, 0, 0, c_frame_of)))
        lp_thread_run(tagged_state);
}
