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
#define LP_STUB_SIZE 16
#define LP_SCRATCH_SIZE 4352 /* bytes of the thread's stack, for the texts of a call */

extern const bool lp_machine_is_supported;

struct lp_position {
    uint64_t pc, sp;
    long syscall; /* the one in which it slept when we stopped it, or -1 */
    uint64_t second_argument;
    uint64_t unwind[LP_UNWIND_REGISTERS]; /* by DWARF's numbers */
};

/* With `hide`, a system call that our stop has made fail with EINTR will be made again instead. */
bool lp_machine_position(pid_t tid, bool hide, struct lp_position *position);

/* Whether LP_SAVED_PC_WORDS words of a stack start with the pc of a signal frame. */
bool lp_machine_is_saved_pc(const uint64_t *words);

/* All of a thread's state. A copy lies on its stack as a signal frame, and every call returns into
 * a stub that leaves through that frame. So should we die, the thread restores itself. */
struct lp_context;

extern const uint8_t lp_machine_stub[LP_STUB_SIZE];

/* `stub` is where lp_machine_stub has been put. Returns NULL if the state cannot be saved. */
struct lp_context *lp_context_save(pid_t tid, uint64_t stub);
uint64_t lp_context_scratch(const struct lp_context *context);

/* Makes the thread call a function when it goes on. */
bool lp_context_call(struct lp_context *context, uint64_t function, const uint64_t arguments[3]);

/* At each stop for a system call. Returns true once the thread stands in the stub, with the
 * function's result, and may be given another call or its own state. */
bool lp_context_has_returned(struct lp_context *context, uint64_t *result);

bool lp_context_restore(const struct lp_context *context);
void lp_context_free(struct lp_context *context);

#endif
