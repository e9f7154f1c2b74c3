/* borrow.h: calls functions of another process on a thread of its own, which is then put back as
 * it was: registers, signal mask, errno, dlerror and the system call that it slept in. */
#ifndef LP_ATTACH_BORROW_H
#define LP_ATTACH_BORROW_H

#include "cli/attach/halt.h"
#include "cli/attach/objects.h"

struct lp_borrowed {
    struct lp_tracee *thread;
    struct lp_objects *objects;
    struct lp_context *context;
    uint64_t stub, displaced[LP_STUB_SIZE / 8];
    struct lp_saved_value {
        uint64_t address, value;
    } own_errno, own_dlerror;
    const char *failure; /* why no more calls are made */
    bool may_succeed_later, is_locked_out;
    bool is_abandoned; /* it is still in a call, and will restore itself */
};

void lp_borrow(struct lp_borrowed *borrowed, struct lp_tracee *thread, struct lp_objects *objects);

/* The function's result; all ones after a failure. */
uint64_t lp_borrowed_call(struct lp_borrowed *borrowed, uint64_t function, uint64_t a, uint64_t b,
                          uint64_t c);

/* The address of a copy in the process, which lasts until the next; 0 if it is too long. */
uint64_t lp_borrowed_text(struct lp_borrowed *borrowed, const char *text);

/* Leaves the thread stopped, if it can. */
void lp_borrowed_return(struct lp_borrowed *borrowed);

#endif
