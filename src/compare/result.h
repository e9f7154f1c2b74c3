/* result.h: one verdict from a comparison of times and a comparison of instructions.
 *
 * A count leaves out C functions, the collector and waits. So it can fail a change by itself, but
 * passes one only if the times do not speak against that.
 */
#ifndef LP_COMPARE_RESULT_H
#define LP_COMPARE_RESULT_H

#include "src/compare/comparison.h"

/* A comparison whose `runs` is 0 has not been judged, and has no say. It must not move. */
struct lp_result {
    struct lp_comparison counted, timed;
    bool by_instructions;
};

void lp_result_init(struct lp_result *result, bool by_instructions, struct lp_rules rules,
                    char *const *libraries);
void lp_result_free(struct lp_result *result);

/* The comparison with the worse ruling; of equals, the count. */
const struct lp_comparison *lp_result_lead(const struct lp_result *result);

/* The comparison whose allocations to go by. Counting keeps LuaJIT from optimising any away. */
const struct lp_comparison *lp_result_allocations(const struct lp_result *result);

/* For one run a side, perhaps on two machines: whether a time has grown by more than that explains.
 */
bool lp_result_times_differ(const struct lp_result *result);

#endif
