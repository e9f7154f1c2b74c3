/* steps.h: the steps of a path: how much each tells, when two are the same, and how they read. */
#ifndef LP_HEAP_STEPS_H
#define LP_HEAP_STEPS_H

#include "src/lua/heap.h"

#define LP_MAX_STEP_COST 63
#define LP_TEXT_LENGTH_SHIFT 48
#define LP_LONGEST_TEXT 254

/* A detail that is a text has its address, and above that its length plus 1, or 0 if it ends in a
 * NUL. */
static inline struct lp_heap_step lp_text_step(enum lp_heap_step_kind kind, uint64_t address,
                                               uint64_t length) {
    uint64_t kept = length < LP_LONGEST_TEXT ? length : LP_LONGEST_TEXT;
    uint64_t mask = (UINT64_C(1) << LP_TEXT_LENGTH_SHIFT) - 1;
    return lp_heap_step(kind, (address & mask) | (kept + 1) << LP_TEXT_LENGTH_SHIFT);
}

/* From a table to the value of one of its keys. */
static inline bool lp_heap_step_is_entry(struct lp_heap_step step) {
    return step.kind >= LP_VIA_FIELD && step.kind <= LP_VIA_OTHER_KEY;
}

static inline bool lp_heap_step_has_name(struct lp_heap_step step) {
    return step.kind == LP_VIA_FIELD || step.kind == LP_VIA_LOCAL || step.kind == LP_VIA_UPVALUE;
}

/* From 1. Of two paths to an object, the one whose steps cost less tells more. */
unsigned lp_heap_step_cost(struct lp_heap_step step);

/* Equal for steps that read the same, in any state and at any time. */
uint64_t lp_heap_step_identity(struct lp_memory *memory, struct lp_heap_step step);

/* A step of a path that may stand for many. */
struct lp_path_step {
    struct lp_heap_step step;
    bool is_any;  /* any entry of a table */
    bool repeats; /* once or more, as along a linked list */
};

/* The steps in words, for the caller to free. It is UTF-8 without control characters. */
char *lp_path_text(struct lp_memory *memory, const struct lp_path_step *steps, size_t count);

#endif
