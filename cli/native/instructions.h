/* instructions.h: what the machine code around a sample shows. Each processor has a file that
 * implements it. */
#ifndef LP_NATIVE_INSTRUCTIONS_H
#define LP_NATIVE_INSTRUCTIONS_H

#include "cli/native/rules.h"
#include "src/lua/memory.h"

struct lp_code_spot;
struct lp_native_frame;
struct lp_unwinding;

/* The registers that a perf event is to copy, and the number of each in the order of its copy. */
extern const uint64_t lp_perf_registers;
unsigned lp_register_in_capture(unsigned place);

/* Sets the spot's `callee` and `calls_pointer`. */
void lp_read_call(struct lp_code_spot *spot);

/* The rule for a spot that the unwind tables leave out, if its code shows one. */
struct lp_unwind_rule lp_rule_from_code(const struct lp_code_spot *spot);

/* Whether an interpreter is about to fetch an instruction: a bit for each register that the next
 * few machine instructions read four bytes through, or add 4 to, before they change it in any other
 * way. */
uint32_t lp_fetching_registers(const struct lp_code_spot *spot);

enum { LP_UNKNOWN_SYSTEM_CALL = -1, LP_NO_SYSTEM_CALL = -2 };

/* The number of the call for which a thread is in the kernel. It will go on at `frame`. */
long lp_system_call_at(const struct lp_native_frame *frame);

/* Where the first frame returns to, if it is a small routine that has no frame of its own; or 0. */
uint64_t lp_return_of_routine(const struct lp_unwinding *unwinding, struct lp_memory *memory);

/* These two are for a frame of LuaJIT's interpreter that has called through a pointer. The first is
 * true if its code shows that it only guards a call of LuaJIT's own C. The second returns false if
 * no register holds the C function. */
bool lp_luajit_only_guards(const struct lp_code_spot *call);
bool lp_luajit_callee(const struct lp_native_frame *frame, uint64_t *function);

#endif
