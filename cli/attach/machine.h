/* machine.h: the registers of a thread that we have stopped. Only x86-64 has an implementation;
 * elsewhere no thread is ever stopped. */
#ifndef LP_ATTACH_MACHINE_H
#define LP_ATTACH_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define LP_UNWIND_REGISTERS 17
#define LP_SAVED_PC_WORDS 3
#define LP_STUB_SIZE 32

extern const bool lp_machine_is_supported;

struct lp_position {
    uint64_t pc, sp;
    long syscall; /* the one in which it slept when we stopped it, or -1 */
    uint64_t arguments[2];
    uint64_t unwind[LP_UNWIND_REGISTERS]; /* by DWARF's numbers */
};

/* With `hide`, a system call that our stop has made fail with EINTR will be made again instead. */
bool lp_machine_position(pid_t tid, bool hide, struct lp_position *position);

/* Whether LP_SAVED_PC_WORDS words of a stack start with the pc of a signal frame. */
bool lp_machine_is_saved_pc(const uint64_t *words);

/* All of a thread's state. A copy lies on its stack as a signal frame, and every call returns into
 * a stub that leaves through that frame. So should we die, the thread restores itself. On its way
 * the stub raises SIGURG, which stops a traced thread and means nothing to any other. */
struct lp_context;

extern const uint8_t lp_machine_stub[LP_STUB_SIZE];

/* `stub` is where lp_machine_stub has been put. Returns NULL if the state cannot be saved. */
struct lp_context *lp_context_save(pid_t tid, uint64_t stub);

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
