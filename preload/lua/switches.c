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
static bool is_on_signal_stack(void) {
    return !lp_is_at_home() && !lp_sandbox_is_hushed() && !lp_is_off_signal_stack();
}

static void leave_home(void) {
    lp_self.fibers = LP_ON_FIBERS;
    lp_self.switches_stacks = true;
    if (!lp_session.counts) lp_self.quick_floor = 0;
}

static void tell_of_switch(void) {
    lp_self.fibers = LP_HIDDEN_SWITCHES;
    lp_write_short(lp_now(), LP_RECORD_STATE, LP_STATE_HIDDEN_SWITCH, 0);
    lp_writer_notice(LP_NOTICE_HIDDEN_SWITCH);
}

static bool is_on_this_stack(uint64_t frame) {
    uint64_t here = (uint64_t)lp_stack_pointer();
    return frame > here && (frame - here < CALL_REACH || (lp_is_home(frame) && lp_is_home(here)));
}

bool lp_is_running_here(uint64_t tagged_state) {
    if (LP_LOAD(lp_switches_are_hooked)) return true;
    if (lp_self.fibers == LP_NO_FIBERS) {
        if (is_on_signal_stack()) return true;
        leave_home();
    }
    uint64_t frame = tagged_state ? lp_aside(tagged_state, 0, 0, c_frame_of) : 0;
    if (!frame) return false;
    if (is_on_this_stack(frame)) return true;
    if (lp_self.fibers != LP_HIDDEN_SWITCHES && !is_on_signal_stack()) tell_of_switch();
    return false;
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
