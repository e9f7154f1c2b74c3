#include "cli/attach/borrow.h"

#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "src/wire/stamp.h"

#define LONGEST_CALL (5 * LP_SECOND)

static bool exchange_stub(struct lp_borrowed *borrowed) {
    for (size_t i = 0; i < LP_COUNT(borrowed->displaced); i++) {
        uint64_t place = borrowed->stub + 8 * i, word = borrowed->displaced[i];
        if (!lp_halt_peek(borrowed->thread, place, 8, &borrowed->displaced[i]) ||
            !lp_halt_poke(borrowed->thread, place, 8, word))
            return false;
    }
    return true;
}

void lp_borrow(struct lp_borrowed *borrowed, struct lp_tracee *thread,
               const struct lp_objects *objects) {
    *borrowed = (struct lp_borrowed){thread, .stub = objects->spare_code};
    memcpy(borrowed->displaced, lp_machine_stub, LP_STUB_SIZE);
    borrowed->context = lp_context_save(thread->tid, borrowed->stub);
    if (!borrowed->context || !exchange_stub(borrowed)) {
        borrowed->failure = "its memory cannot be written";
        borrowed->stub = 0;
        return;
    }
    thread->runs_our_code = true;
    uint64_t address = lp_borrowed_call(borrowed, objects->functions[LP_ERRNO_LOCATION], 0, 0, 0);
    if (lp_halt_peek(thread, address, sizeof(int), &borrowed->own_errno))
        borrowed->errno_address = address;
}

/* A signal that our own code has caused is not the program's to handle. */
static bool is_fault(const struct lp_tracee *thread) {
    siginfo_t info;
    return thread->stop == LP_STOP_SIGNAL && thread->signal != SIGSTOP &&
           ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &info) == 0 && info.si_code > 0;
}

uint64_t lp_borrowed_call(struct lp_borrowed *borrowed, uint64_t function, uint64_t a, uint64_t b,
                          uint64_t c) {
    struct lp_tracee *thread = borrowed->thread;
    uint64_t deadline = lp_clock_ns(CLOCK_MONOTONIC) + LONGEST_CALL, result;
    if (borrowed->failure) return UINT64_MAX;
    bool called = lp_context_call(borrowed->context, function, (uint64_t[]){a, b, c});
    while (called && lp_halt_continue(thread, PTRACE_SYSCALL, deadline) && !is_fault(thread))
        if (thread->stop == LP_STOP_SYSCALL && lp_context_has_returned(borrowed->context, &result))
            return result;
    borrowed->is_abandoned = thread->stop == LP_STOP_AWAITED;
    borrowed->failure = borrowed->is_abandoned          ? "its loader did not finish in time"
                        : thread->stop == LP_STOP_GONE ? "it ended"
                        : thread->signal == SIGSYS     ? "its seccomp filter trapped a call"
                                                       : "its loader crashed";
    thread->signal = 0;
    return UINT64_MAX;
}

uint64_t lp_borrowed_text(struct lp_borrowed *borrowed, const char *text) {
    if (borrowed->failure) return 0;
    size_t size = strlen(text) + 1;
    uint64_t place = lp_context_scratch(borrowed->context);
    if (size > LP_SCRATCH_SIZE ||
        process_vm_writev(borrowed->thread->tid, &(struct iovec){(void *)text, size}, 1,
                          &(struct iovec){(void *)place, size}, 1, 0) != (ssize_t)size)
        borrowed->failure = "its memory cannot be written";
    return place;
}

/* The last stop takes the thread back to where the kernel decides on restarting its call. */
void lp_borrowed_return(struct lp_borrowed *borrowed) {
    struct lp_tracee *thread = borrowed->thread;
    if (borrowed->errno_address && !borrowed->is_abandoned)
        lp_halt_poke(thread, borrowed->errno_address, sizeof(int), borrowed->own_errno);
    if (borrowed->stub && !borrowed->is_abandoned && lp_context_restore(borrowed->context))
        exchange_stub(borrowed);
    if (borrowed->stub) lp_halt_again(thread);
    if (borrowed->context) lp_context_free(borrowed->context);
}
