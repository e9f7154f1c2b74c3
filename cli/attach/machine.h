/* machine.h: the registers of a thread that we have stopped. Each processor has a file that
 * implements it. */
#ifndef LP_ATTACH_MACHINE_H
#define LP_ATTACH_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "src/arch/processor.h"
#include "src/lua/memory.h"

#define LP_SAVED_PC_WORDS 3
#define LP_RED_ZONE 128
#define LP_STUB_SIZE 32
#define LP_SPARE_CODE_SIZE 96 /* for that stub, and then the one that finishes a transfer */

#define LP_HAS_SHADOW_STACK                                                                        \
    "it has a shadow stack, which forbids injected calls; start it with 'luaprof run'"

static inline bool lp_fetch(pid_t tid, uint64_t address, void *out, size_t size) {
    return process_vm_readv(tid, &(struct iovec){out, size}, 1,
                            &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

static inline bool lp_store(pid_t tid, uint64_t address, const void *bytes, size_t size) {
    return process_vm_writev(tid, &(struct iovec){(void *)bytes, size}, 1,
                             &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

/* For the free part of a stopped thread's stack. Only ptrace extends the main stack. */
static inline bool lp_store_on_stack(pid_t tid, uint64_t address, const void *bytes, size_t size) {
    ptrace(PTRACE_PEEKDATA, tid, address, NULL);
    return lp_store(tid, address, bytes, size);
}

/* `size` is a multiple of 8. */
bool lp_store_code(pid_t tid, uint64_t address, const void *code, size_t size);

struct lp_syscall {
    long number; /* -1 for none */
    uint64_t arguments[6];
    long result;
};

struct lp_position {
    uint64_t pc, sp;
    struct lp_syscall call;              /* the one that it is leaving */
    long syscall;                        /* its number if the thread slept in it, or else -1 */
    uint64_t unwind[LP_DWARF_REGISTERS]; /* by DWARF's numbers */
};

/* `room` is the process's spare code. A thread that is finishing a transfer there appears to be
 * leaving its own call, with the bytes so far. Its `syscall` is set if it will go on by itself. */
bool lp_machine_position(pid_t tid, uint64_t room, struct lp_position *position);

/* Whether a thread that has just returned from a handler may seem to be leaving the call which that
 * interrupted. */
extern const bool lp_machine_mistakes_returns;

/* Finds out, by having the thread make one system call, whether it is truly leaving its own.
 * `*status` is that of its stop, as waitpid gave it, and becomes that of its new one. */
bool lp_machine_confirm_call(pid_t tid, uint64_t room, int *status);

/* Has the call that the thread is leaving made again, or else fail with EINTR. */
void lp_machine_repeat(pid_t tid, const struct lp_syscall *call, bool repeat);

/* Sees to it that a signal which came during the stop interrupts the thread's call, as it would
 * have. `signal` is the one that it was about to take, or 0. Returns the one to let it go with. */
int lp_machine_prepare_release(pid_t tid, int signal);

/* One system call of those that move what a transfer has left. */
struct lp_rest_step {
    uint64_t number, arguments[6];
    uint64_t counted; /* all ones if its result is bytes moved, or else 0 */
    uint64_t whole;   /* the result after which the next step is made; 0 in the last */
};

struct lp_rest {
    struct lp_rest_step steps[4];
    size_t count;
    uint64_t done;  /* bytes so far */
    uint64_t stack; /* what lies below is free */
};

/* Has the thread make them, and then return the sum from its own call. It needs us no more for
 * that, and so the stub stays in the spare code. */
bool lp_machine_finish(pid_t tid, uint64_t room, struct lp_syscall call,
                       const struct lp_rest *rest);

/* Whether LP_SAVED_PC_WORDS words of a stack start with the pc of a signal frame. */
bool lp_machine_is_saved_pc(const uint64_t *words);

/* Whether a handler returns to this code, where no unwind table says so. */
bool lp_machine_is_signal_return(struct lp_memory *memory, uint64_t pc);

/* NULL, or why the thread can make no call for us. */
const char *lp_machine_obstacle(pid_t tid);

/* All of a thread's state. A copy lies on its stack as a signal frame, and every call returns into
 * a stub that leaves through that frame. So should we die, the thread restores itself. On its way
 * the stub raises SIGURG, which stops a traced thread and means nothing to any other. */
struct lp_context;

extern const void *const lp_machine_stub; /* of LP_STUB_SIZE bytes */

/* `stub` is where lp_machine_stub has been put. During a call, the thread takes no signal
 * that has a handler but `libc_signal`. Returns NULL if the state cannot be saved. */
struct lp_context *lp_context_save(pid_t tid, uint64_t stub, int libc_signal);

/* Puts a text on the stack for the next call, and returns its address, or 0. */
uint64_t lp_context_text(struct lp_context *context, const char *text);

/* Makes the thread call a function when it goes on. */
bool lp_context_call(struct lp_context *context, uint64_t function, const uint64_t arguments[3]);

/* At a stop for SIGURG: whether it is the stub's. The thread may then be given another call, or its
 * own state. */
bool lp_context_has_returned(const struct lp_context *context, uint64_t *result);

bool lp_context_restore(const struct lp_context *context);
void lp_context_free(struct lp_context *context);

#endif
