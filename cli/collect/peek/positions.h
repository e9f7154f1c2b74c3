/* positions.h: the Lua frames that a captured pc stands for, in the interpreter or in a trace. */
#ifndef LP_COLLECT_PEEK_POSITIONS_H
#define LP_COLLECT_PEEK_POSITIONS_H

#include "cli/collect/peek/peek.h"
#include "cli/native/unwind.h"

/* A stack of one frame, or 0. `running` is the interpreter's frame if it is the innermost, and else
 * NULL. The line is 0 for a Lua that has no pc in its registers. */
uint32_t lp_interpreted_frame(struct lp_peek *peek, const struct lp_track *track,
                              const struct lp_code_range *range, uint64_t pc,
                              const struct lp_native_frame *running);

struct lp_compiled_frames {
    bool is_trace;
    bool is_exact;
    uint32_t stack; /* from the function at the trace's base; 0 if that is not known */
};

/* Lists the trace in which the thread was last read, if it is new. */
void lp_note_last_trace(struct lp_peek *peek, const struct lp_track *track);

/* For a pc, or a return address, that is in no file. */
struct lp_compiled_frames lp_compiled_frames(struct lp_peek *peek, const struct lp_track *track,
                                             uint64_t address);

#endif
