/* present.h: a comparison for people and for scripts. docs/reference/compare.md lists the JSON's
 * members. */
#ifndef LP_COMPARE_PRESENT_H
#define LP_COMPARE_PRESENT_H

#include "src/compare/result.h"
#include "src/gate/outcome.h"

/* Adds the tables, test cases and notes of a judged result, and concludes unless it is undecided.
 */
void lp_result_present(const struct lp_result *result, struct lp_outcome *outcome);

/* The end of a sentence that names the function with the largest added cost, or with the largest
 * saving; or "". For the caller to free. */
char *lp_cause_of(const struct lp_comparison *comparison, bool is_slower);

/* After the outcome has its headline. The result need not have been judged. */
void lp_result_write_json(const struct lp_result *result, const struct lp_outcome *outcome,
                          FILE *out);

#endif
