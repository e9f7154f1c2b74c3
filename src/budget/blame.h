/* blame.h: where to look when a limit is broken, or an entry matches nothing. Each text is for the
 * caller to free, and may be empty. */
#ifndef LP_BUDGET_BLAME_H
#define LP_BUDGET_BLAME_H

#include "src/budget/meter.h"

char *lp_blame_stall(struct lp_meter *meter, const struct lp_finding *stall);

/* For any quantity but a stall. */
char *lp_blame_amount(struct lp_meter *meter, const struct lp_measurement *reading,
                      enum lp_quantity quantity);

char *lp_blame_match(struct lp_meter *meter, const struct lp_entry *entry);

#endif
