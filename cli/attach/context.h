/* context.h: the saved state of machine.h, for the files that implement that. */
#ifndef LP_ATTACH_CONTEXT_H
#define LP_ATTACH_CONTEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/user.h>

#define LP_TEXT_ROOM 512

struct lp_context {
    pid_t tid;
    int libc_signal;
    struct user_regs_struct registers;
    uint64_t mask;
    struct iovec vectors;
    int vector_set;
    uint64_t stub, frame;
    uint64_t text; /* the room above the frame */
};

/* Has the program's handlers wait until its thread is its own again. */
bool lp_block_for_call(const struct lp_context *context);

#endif
