/* unwind.h: the frames of machine code in a copy of a thread's registers and stack. */
#ifndef LP_NATIVE_UNWIND_H
#define LP_NATIVE_UNWIND_H

#include "cli/native/elves.h"
#include "cli/native/space.h"

#define LP_MAX_NATIVE_FRAMES 100

struct lp_native_frame {
    struct lp_code_spot *spot; /* NULL for code that is in no file */
    uint64_t address;          /* in the process; within the call, for a frame that made one */
    uint64_t registers[LP_REGISTERS];
};

struct lp_unwinding {
    struct lp_address_space *space;
    struct lp_elves *elves;
    struct lp_stack_copy stack;
    struct lp_native_frame frames[LP_MAX_NATIVE_FRAMES]; /* innermost first */
    size_t count;
};

/* Finds the first frame. `space`, `elves` and `stack` must be set. */
void lp_unwind_begin(struct lp_unwinding *unwinding, const uint64_t registers[LP_REGISTERS]);

/* Each adds the caller of the last frame, if that can be found. The second is for a frame that has
 * put nothing on the stack since it was called, whatever the unwind tables say. */
bool lp_unwind_step(struct lp_unwinding *unwinding);
bool lp_unwind_bare_call(struct lp_unwinding *unwinding);

/* Whether the last frame is the thread's first function. */
bool lp_unwind_is_whole(const struct lp_unwinding *unwinding);

/* Where a frame's function starts in the process. It must have a spot. */
static inline uint64_t lp_frame_entry(const struct lp_native_frame *frame) {
    return frame->address - frame->spot->address + frame->spot->routine->start;
}

#endif
