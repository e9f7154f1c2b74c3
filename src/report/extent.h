/* extent.h: where two stacks part, and whether some code lies within the loop around a wait. */
#ifndef LP_REPORT_EXTENT_H
#define LP_REPORT_EXTENT_H

#include "src/model/names.h"

/* The frames of two stacks that are the first to differ, or 0 where a stack has ended. */
struct lp_fork {
    uint32_t a, b;
};

struct lp_fork lp_fork_of(const struct lp_names *names, uint32_t a, uint32_t b);

/* Whether they part by two lines of one function. */
bool lp_is_one_function(const struct lp_names *names, struct lp_fork fork);

/* The frame at which `stack` parts from `wait` by a call on another line, or 0. */
uint32_t lp_call_beside(const struct lp_names *names, uint32_t wait, uint32_t stack);

/* Whether code at `stack`, which runs after a wait at `wait`, is part of the loop that waits there.
 * It `is_a_pause` if its C function only waits, and so is no loop by itself. */
bool lp_lies_in_loop(const struct lp_names *names, uint32_t wait, bool is_a_pause, uint32_t stack);

#endif
