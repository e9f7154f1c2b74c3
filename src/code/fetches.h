/* fetches.h: finds the pc of an interpreter that is making a call. Safe in the target.
 *
 * A compiler may keep it in any register or on the stack, beside old copies, and a step ahead or
 * behind. So we follow the machine code after the call until it reads the next bytecode.
 */
#ifndef LP_CODE_FETCHES_H
#define LP_CODE_FETCHES_H

#include "src/elf/unwind.h"

#define LP_KNOWN_FETCHES 256

/* What was found at the calls of one object. Start it zeroed. Threads may share it. */
struct lp_known_fetches {
    _Atomic uint64_t all[LP_KNOWN_FETCHES];
};

struct lp_fetch_question {
    const struct lp_elf *elf;
    const struct lp_machine_frame *frame;
    uint64_t frame_end; /* its caller's stack pointer */
    uint64_t bytecode, bytecode_size;
    size_t least_size; /* of an interpreter's machine code */
};

/* The address in the bytecode that the frame's function reads next. 0 if it returns first, or jumps
 * through a pointer. The first way that reads any is taken, so this does not suit a jump. */
uint64_t lp_next_fetch(struct lp_known_fetches *known, const struct lp_fetch_question *question);

#endif
