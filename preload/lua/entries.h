/* entries.h: the calls by which the host, or a loop written in C, enters Lua.
 *
 * Each is recorded as a change of the thread's depth, which is the number of such calls that are
 * open. A call need not return, so the depth is corrected where the C stack shows that it is over.
 */
#ifndef LP_PRELOAD_LUA_ENTRIES_H
#define LP_PRELOAD_LUA_ENTRIES_H

#include "preload/core/thread.h"
#include "preload/lua/runtime.h"

/* The calls into Lua that are open on this thread. */
struct lp_entries {
    uint64_t frame; /* the address of the innermost on the C stack */
    uint32_t depth;
};

extern LP_HIDDEN LP_THREAD_LOCAL struct lp_entries lp_entries;

/* Lives in the frame that makes the call. */
struct lp_call_in {
    uint64_t stamp, outer_frame;
    uint64_t callee, code; /* a Lua closure and what it runs, or 0 */
    uint32_t outer_depth;
};

/* On a ready thread. `arguments` is the number above the function, or -1 if that is not a value. */
void lp_entry_begin(struct lp_call_in *entry, uint64_t tagged_state, int arguments);

/* On any thread, since the call may have forked. Preserves errno. */
void lp_entry_end(const struct lp_call_in *entry, uint64_t tagged_state);

void lp_entries_abandon(void);

/* For a ready thread whose C stack reaches down to `frame`. A jump, or a switch to another C
 * fiber, may have left the open calls. */
static inline void lp_entries_check(const void *frame) {
    if (LP_UNLIKELY(lp_entries.depth && (uint64_t)frame >= lp_entries.frame)) lp_entries_abandon();
}

/* Where the outermost resume is on the C stack, from before its record until after that of its end.
 * Otherwise 0. A forked child keeps it. */
extern LP_HIDDEN LP_THREAD_LOCAL uint64_t lp_resume_frame;

LP_INLINE void lp_entries_note_resume(void) {
    if (!lp_self.state) lp_resume_frame = (uint64_t)lp_stack_pointer();
}

/* On a ready thread that calls into Lua while it seems to run another state, which a jump out of a
 * resume may have left. Then the end of that resume counts as lost. */
void lp_entries_check_resume(const void *frame);

/* Checks the layout against a state that is whole, unless that is done. Preserves errno. */
void lp_entries_learn_layout(uint64_t tagged_state);

#endif
