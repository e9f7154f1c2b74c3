/* returns.h: how to unwind code that has no unwind tables, as musl has none. We follow it to where
 * it returns, and see what it takes from the stack on the way. */
#ifndef LP_SEARCH_RETURNS_H
#define LP_SEARCH_RETURNS_H

#include "src/elf/unwind.h"
#include "src/lua/memory.h"

/* Or else it leaves the return address in a register. */
#define LP_CALL_PUSHES_RETURN (LP_RETURN_COLUMN == LP_PC)

enum lp_return {
    LP_RETURN_UNKNOWN,
    LP_RETURN_FOUND,
    /* It has called through a pointer and never returns, as where a C library starts a thread. */
    LP_RETURN_NEVER,
};

/* For a frame that will go on at `pc`, either after a call or from where it was stopped. */
enum lp_return lp_find_return(struct lp_memory *code, uint64_t pc, bool has_called,
                              struct lp_unwind_rules *rules);

/* Whether a return address is that of a call. A fiber's first function is given another kind. */
bool lp_follows_call(struct lp_memory *code, uint64_t pc);

#endif
