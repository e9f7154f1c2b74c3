/* judge.h: holds a sound recording against a budget. A limit that it cannot measure never passes.
 */
#ifndef LP_BUDGET_JUDGE_H
#define LP_BUDGET_JUDGE_H

#include "src/budget/meter.h"
#include "src/gate/outcome.h"

/* The threshold to give lp_meter_init. */
uint64_t lp_stall_limit(const struct lp_budget *budget);

/* Whether a limit on time is left open because counting instructions slowed the program. */
bool lp_needs_timing(const struct lp_budget *budget, struct lp_meter *meter);

/* `timed` is NULL, or a second run, without counting, by which the times are judged. Returns false
 * if an entry matches nothing; then there is no verdict, and the headline names the entry. */
bool lp_judge(const struct lp_budget *budget, struct lp_meter *meter, struct lp_meter *timed,
              struct lp_outcome *outcome);

#endif
