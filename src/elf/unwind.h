/* unwind.h: reads a loaded object's unwind table, .eh_frame, as far as compilers use it for plain
 * functions. Safe in the target. */
#ifndef LP_ELF_UNWIND_H
#define LP_ELF_UNWIND_H

#include "src/arch/processor.h"
#include "src/elf/elf.h"

/* A function of this thread that is making a call. Registers go by their numbers in DWARF. */
struct lp_machine_frame {
    uint64_t return_address; /* of that call */
    uint64_t registers[LP_DWARF_REGISTERS];
};

/* How to find a frame's caller. The CFA is the stack pointer before the call that made the frame.
 */
struct lp_unwind_rules {
    uint32_t cfa_offset;
    uint8_t cfa_register, return_register;
    int16_t saved_at[LP_DWARF_REGISTERS]; /* from the CFA; 0 for a register that is unchanged */
};

#define LP_KNOWN_CALLS 128

/* The rules at the calls that have been seen in one object. Start it zeroed. Threads may share it.
 */
struct lp_known_calls {
    _Atomic uint64_t return_addresses[LP_KNOWN_CALLS]; /* each is set once, after its rules */
    struct lp_unwind_rules rules[LP_KNOWN_CALLS];
};

/* The function that holds the loaded `address`; empty if the table has none. */
struct lp_code lp_elf_function_at(const struct lp_elf *elf, uint64_t address);

/* The start of the first function that begins after `address`, or 0. */
uint64_t lp_elf_function_after(const struct lp_elf *elf, uint64_t address);

/* Makes `frame` its caller's, by reading this thread's stack. Only the registers that a call
 * preserves mean anything. Returns false for a frame of another object, or in doubt. */
bool lp_elf_unwind(const struct lp_elf *elf, struct lp_known_calls *known,
                   struct lp_machine_frame *frame);

#endif
