/* stacks.h: turns a Lua stack into its place in the thread's cache.
 *
 * A stack is hashed each time, and described to the launcher only when the hash is new. All of
 * these are called within a write, preserve errno, and give place 0 if the stack is unreadable.
 */
#ifndef LP_PRELOAD_LUA_STACKS_H
#define LP_PRELOAD_LUA_STACKS_H

#include "preload/lua/describe.h"
#include "preload/lua/switches.h"

/* Which tagged states this thread may read at a wait without probing their memory first. */
struct lp_state_trust {
    uint64_t unsure;      /* not this one: an error may have left it, and Lua may have freed it */
    uint64_t unmarked;    /* nor this one: the collector has since run for another state */
    uint64_t sure_found;  /* this main state, which the launcher found running and we have probed */
    uint64_t frame_field; /* its lp_lua_c_frame_field */
    uint32_t closes;      /* lp_runtimes.closes at that time */
};

extern LP_HIDDEN LP_THREAD_LOCAL struct lp_state_trust lp_state_trust;

LP_INLINE bool lp_is_own_frame(struct lp_memory *memory, uint64_t field) {
    uint64_t frame = lp_peek(memory, field, 8);
    return frame && lp_is_home(frame);
}

/* No hook sees the thread leave a state that the launcher found running, and the launcher may be
 * slow to notice. Lua may then free a coroutine at any time, so only a main state is ever sure:
 * while it cannot have been closed, and its call is still on this thread's stack. */
LP_INLINE bool lp_is_still_in_found(uint64_t tagged_state) {
    if (!tagged_state || tagged_state != lp_state_trust.sure_found) return false;
    if (lp_state_trust.closes != lp_runtimes.closes || lp_self.switches_stacks ||
        !lp_is_own_frame(NULL, lp_state_trust.frame_field))
        lp_state_trust.sure_found = 0;
    return lp_state_trust.sure_found;
}

/* The tagged state that the thread entered last, or 0. If no hook has set one, it is the one that
 * the launcher found running. */
LP_INLINE uint64_t lp_last_state(bool *is_sure) {
    uint64_t tagged = lp_self.state;
    *is_sure = tagged != lp_state_trust.unsure && tagged != lp_state_trust.unmarked &&
               !lp_self.switches_stacks;
    if (tagged || lp_self.fibers == LP_HOOKED_SWITCHES) return tagged;
    tagged = LP_LOAD(lp_self.slot->found_state);
    if (tagged >> LP_RUNTIME_SHIFT >= LP_MAX_RUNTIMES || !lp_runtime_of(tagged)->route) tagged = 0;
    *is_sure = lp_is_still_in_found(tagged);
    return tagged;
}

/* The same, but 0 if the host has switched away from that state's C stack. */
LP_INLINE uint64_t lp_running_state(bool *is_sure) {
    uint64_t tagged = lp_last_state(is_sure);
    if (!tagged || !lp_may_have_switched()) return tagged;
    bool runs = lp_is_running_here(tagged);
    *is_sure &= !lp_self.switches_stacks;
    return runs ? tagged : 0;
}

/* After a stack has been read in a call to C with the runtime's own layout, later ones need no
 * probes. */
void lp_stack_learn_from_call(struct lp_description *task, uint64_t tagged);

/* For a state that has just yielded, and so is known to be whole. */
unsigned lp_stack_at_yield(uint64_t tagged_state);

/* For a state that an error has just ended. `is_whole` needs the runtime's `reads_failures`. */
unsigned lp_stack_at_failure(uint64_t tagged_state, bool is_whole);

/* For the state that the thread runs, if any. It may be gone, or in the middle of a change. */
unsigned lp_stack_at_wait(void);

/* The same, but a large stack needs no probes at a call that has been seen often. Not for a hook on
 * Lua's allocator, which runs whenever the stack moves. */
unsigned lp_stack_at_blocking_call(void);

/* For a state of the fiber that is leaving the thread. */
unsigned lp_stack_at_switch(uint64_t tagged_state);

/* Fills in `global` and `body` for a coroutine about to start. `arguments` is their number, or
 * in LuaJIT the address of the first. Returns false if there is nothing below them to call. */
bool lp_stack_of_body(uint64_t tagged_state, long arguments, struct lp_long_start *start);

#endif
