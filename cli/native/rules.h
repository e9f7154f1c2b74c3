/* rules.h: how to get from a frame of machine code to its caller's.
 *
 * libdw finds the rule for an address in the elf's unwind tables, which is slow. The rule is then
 * kept in this short form, and following it takes a few loads.
 */
#ifndef LP_NATIVE_RULES_H
#define LP_NATIVE_RULES_H

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

#include "src/arch/processor.h"
#include "src/lua/memory.h"

#define LP_KEPT_REGISTERS (LP_KEPT_COUNT + 1) /* and the return address */

/* The top of a thread's stack, as it was at one moment. */
struct lp_stack_copy {
    uint64_t address, size;
    const unsigned char *bytes;
};

/* Returns false for a word that the copy lacks. */
bool lp_stack_word(const struct lp_stack_copy *stack, uint64_t address, uint64_t *word);

struct lp_unwind_rule {
    enum { LP_RULE_UNKNOWN, LP_RULE_OUTERMOST, LP_RULE_CALLED, LP_RULE_INTERRUPTED } kind;
    /* The caller's stack pointer is a register plus an offset, or the word that lies there. */
    struct lp_rule_place {
        uint8_t base; /* a register, or one of two other values that rules.c knows */
        int32_t offset;
    } frame, kept[LP_KEPT_REGISTERS];
    bool frame_is_indirect;
};

/* `tables` may be NULL. */
struct lp_unwind_rule lp_rule_at(Dwarf_CFI *tables, uint64_t address);

/* For code that has no tables; see src/search/returns.h. `pc` is where it goes on. */
struct lp_unwind_rule lp_rule_from_return(struct lp_memory *code, uint64_t pc, bool has_called);

/* That of code which has pushed nothing since it was called. */
struct lp_unwind_rule lp_rule_at_entry(void);

/* Whether the rule has a caller's register saved this many bytes below the caller's stack pointer.
 */
bool lp_rule_saves_at(const struct lp_unwind_rule *rule, uint64_t depth);

/* Fills in the caller's registers; those that a callee need not keep are 0. Returns false if the
 * rule or the copy does not reach that far. */
bool lp_rule_follow(const struct lp_unwind_rule *rule, const struct lp_stack_copy *stack,
                    const uint64_t registers[LP_REGISTERS], uint64_t caller[LP_REGISTERS]);

#endif
