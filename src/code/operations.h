/* operations.h: what reading machine code needs to know of a processor. One file for each
 * implements it, by putting instructions into a few plain operations. */
#ifndef LP_CODE_OPERATIONS_H
#define LP_CODE_OPERATIONS_H

#include "src/arch/code.h"

#define LP_OPERAND_REGISTERS 33
#define LP_SCRATCH_REGISTER 32              /* holds a value within one instruction */
#define LP_NO_REGISTER LP_OPERAND_REGISTERS /* stands for the number 0, and takes any result */
#define LP_ANY_REGISTER (LP_OPERAND_REGISTERS + 1) /* stands for a value that is not followed */
#define LP_ARGUMENTS 6
#define LP_MAX_OPERATIONS 6

/* The operand of each is the value of `base` plus `number`. */
enum lp_operation_kind {
    LP_DO_SET,   /* `subject` becomes the operand */
    LP_DO_ADD,   /* the operand is added to `subject` */
    LP_DO_LOAD,  /* `subject` becomes the `width` bytes at the operand */
    LP_DO_STORE, /* `subject` is written there */
    LP_DO_PUSH,  /* the same, but perhaps only to align the stack */
    LP_DO_READ,  /* the operand goes into a computation */
    LP_DO_CALL,  /* these three lead to the operand */
    LP_DO_JUMP,
    LP_DO_BRANCH,
    LP_DO_RETURN, /* these two lead nowhere */
    LP_DO_TRAP,
};

struct lp_operation {
    uint8_t kind, subject, base, width;
    int64_t number;
};

struct lp_operations {
    struct lp_operation all[LP_MAX_OPERATIONS];
    size_t count;
};

struct lp_translator {
    uint16_t machine; /* as an ELF header states it */
    uint8_t arguments[LP_ARGUMENTS], result, stack_pointer;
    uint32_t preserved; /* a bit for each register that a call leaves as it is */

    /* Adds the operations of the first instruction. Returns its length, or 0 if it is unknown. */
    size_t (*translate)(struct lp_code code, struct lp_operations *out);

    /* The offset of the first place that may refer to one of the addresses, which are in order; or
     * the code's size. It errs only by finding too much. */
    size_t (*find_reference)(struct lp_code code, const uint64_t *addresses, size_t count);
};

extern const struct lp_translator lp_translator; /* for the processor that we run on */

/* The number that operations use for a general register. */
uint8_t lp_register_of_dwarf(uint8_t number);

static inline void lp_operations_add(struct lp_operations *out, struct lp_operation operation) {
    if (out->count < LP_MAX_OPERATIONS) out->all[out->count++] = operation;
}

#endif
