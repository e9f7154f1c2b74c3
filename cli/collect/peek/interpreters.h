/* interpreters.h: finds the loop of machine code that runs bytecode, and where it keeps its pc.
 *
 * Most Luas are stripped, and each compiler chooses other registers, so both are learnt. The loop
 * is the large function that is seen to hold addresses within the code of Lua functions. The pc's
 * place is the register, or the word of its frame, that does so most steadily, and that points just
 * after the instruction that another register holds: a compiler may keep the pc both before and
 * after a fetch.
 */
#ifndef LP_COLLECT_PEEK_INTERPRETERS_H
#define LP_COLLECT_PEEK_INTERPRETERS_H

#include "cli/native/unwind.h"
#include "cli/process/code.h"

#define LP_PC_PLACES (LP_PC + 32)

/* A function that may be the loop. */
struct lp_interpreter {
    const struct lp_native_elf *elf;
    uint64_t block, size;
    enum lp_lua_family family;
    /* Registers are in other use while it has called out, so [1] is for when it runs itself. */
    uint32_t votes[2], merits[2][LP_PC_PLACES];
    uint64_t last_values[LP_PC_PLACES];
};

/* Start it zeroed, and free `items`. */
typedef LP_ARRAY(struct lp_interpreter) lp_interpreters;

/* Whether the function at a spot could be the loop, by its size and its name. */
bool lp_may_be_interpreter(const struct lp_code_spot *spot);

/* An elf's loop, as far as is known; or NULL. It lasts until the next vote. */
const struct lp_interpreter *lp_interpreter_in(const lp_interpreters *all,
                                               const struct lp_native_elf *elf);

/* Whether so many captures agree on it that there is no need to look beyond its frame. */
bool lp_interpreter_is_certain(const struct lp_interpreter *interpreter);

/* Learns from a frame that may be the loop. Its caller should have been unwound. */
void lp_interpreters_vote(lp_interpreters *all, const struct lp_known_code *code,
                          struct lp_memory *memory, const struct lp_unwinding *unwinding,
                          size_t frame);

/* The function that a frame of the loop runs, or NULL. `pc` is the value that lies in its range. */
const struct lp_code_range *lp_interpreter_position(const struct lp_interpreter *interpreter,
                                                    const struct lp_known_code *code,
                                                    const struct lp_unwinding *unwinding,
                                                    size_t frame, uint64_t *pc);

/* Lists all that a frame of the loop holds, and returns what is in the likeliest place of the pc.
 */
uint64_t lp_interpreter_values(const struct lp_interpreter *interpreter,
                               const struct lp_unwinding *unwinding, size_t frame,
                               uint64_t values[LP_PC_PLACES]);

#endif
