/* present.h: a comparison for people and for scripts. docs/compare.md lists the JSON's members. */
#ifndef LP_COMPARE_PRESENT_H
#define LP_COMPARE_PRESENT_H

#include "src/compare/comparison.h"
#include "src/gate/outcome.h"

/* Adds the tables, test cases and notes of a judged comparison, and concludes unless it is
 * undecided. */
void lp_comparison_present(const struct lp_comparison *comparison, struct lp_outcome *outcome);

/* After the outcome has its headline. The comparison need not have been judged. */
void lp_comparison_write_json(const struct lp_comparison *comparison,
                              const struct lp_outcome *outcome, FILE *out);

#endif
